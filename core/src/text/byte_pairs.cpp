#include "text/byte_pairs.hpp"

#include <numeric>
#include <set>

#include "support/numbers.hpp"
#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {

// Bytes that are printable in Latin-1 stand for themselves, and the others count on from 256.
std::string spell_bytes(std::string_view text) {
  std::u32string spelled;
  for (const char letter : text) {
    const char32_t byte = static_cast<unsigned char>(letter);
    spelled += byte <= 32                   ? 256 + byte
               : byte >= 127 && byte <= 160 ? byte + 162
               : byte == 173                ? 323
                                            : byte;
  }
  return encode_utf8(spelled);
}

BytePairs::BytePairs(Vocabulary vocabulary, const Merges& merges, std::string word_ending,
                     bool prefers_whole_words)
    : vocabulary_(std::move(vocabulary)),
      word_ending_(std::move(word_ending)),
      prefers_whole_words_(prefers_whole_words) {
  const auto id_of = [&](const std::string& piece) {
    const auto found = vocabulary_.find(piece);
    require(found != vocabulary_.end(), "a merge needs \"{}\", which the vocabulary lacks", piece);
    return found->second;
  };
  int rank = 0;
  for (const auto& [left, right] : merges)
    merges_[key_of(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
}

std::vector<int> BytePairs::ids_of_characters(const std::string& word) const {
  std::vector<int> ids;
  const std::u32string characters = decode_utf8(word);
  for (const char32_t& character : characters) {
    const auto found = vocabulary_.find(encode_utf8({&character, 1}) +
                                        (&character == &characters.back() ? word_ending_ : ""));
    if (found != vocabulary_.end()) ids.push_back(found->second);
  }
  return ids;
}

void BytePairs::encode(const std::string& word, std::vector<int>& ids) const {
  if (prefers_whole_words_ && vocabulary_.contains(word)) {
    ids.push_back(vocabulary_.at(word));
    return;
  }
  std::vector<int> symbols = ids_of_characters(word);
  const int count = count_of(symbols);
  std::vector<int> next(count);
  std::vector<int> previous(count);
  std::iota(next.begin(), next.end(), 1);
  std::iota(previous.begin(), previous.end(), -1);
  const auto merge_at = [&](int left) -> const Merge* {
    if (left < 0 || next[left] == count) return nullptr;
    const auto found = merges_.find(key_of(symbols[left], symbols[next[left]]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  std::set<std::pair<int, int>> waiting;  // rank and place
  const auto offer = [&](int left) {
    if (const Merge* merge = merge_at(left)) waiting.emplace(merge->rank, left);
  };
  for (int left = 0; left < count; ++left) offer(left);
  while (!waiting.empty()) {
    const auto [rank, left] = waiting.extract(waiting.begin()).value();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // a neighbour has changed since
    symbols[left] = merge->id;
    symbols[next[left]] = -1;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (int at = 0; at < count; at = next[at]) ids.push_back(symbols[at]);
}

}  // namespace sparsp
