#include "text/tokenizer.hpp"

#include <algorithm>

#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

void require_modest(std::size_t bytes) {
  constexpr std::size_t kMostBytes = std::size_t{4} << 20U;  // 40 times the longest prompt
  require(bytes <= kMostBytes, "the tokenizer's rules make the prompt grow past {} bytes",
          kMostBytes);
}

void encode_plain(const Tokenizer& tokenizer, std::string text, bool is_first,
                  std::vector<int>& ids) {
  for (const auto& normalize : tokenizer.normalizers) {
    text = normalize(text);
    require_modest(text.size());
  }
  if (text.empty()) return;
  Tokenizer::Words words{text};
  for (const auto& split : tokenizer.splitters) {
    Tokenizer::Words parts;
    std::size_t bytes = 0;
    for (const std::string& word : words) {
      for (std::string& part : split(word, is_first && parts.empty())) {
        require_modest(bytes += part.size());
        parts.push_back(std::move(part));
      }
    }
    words = std::move(parts);
  }
  for (const std::string& word : words) tokenizer.encode_word(word, ids);
}

}  // namespace

int Tokenizer::note_id(int id) {
  require(id >= 0 && id < (1 << 24), "{} is not a token id", id);
  vocabulary_size = std::max(vocabulary_size, id + 1);
  return id;
}

std::optional<int> Tokenizer::added_id(const std::string& token) const {
  const auto found = std::ranges::find(added_tokens, token, &std::pair<std::string, int>::first);
  return found != added_tokens.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<int> Tokenizer::encode_bare(const std::string& text) const {
  if (encode_as_sentencepiece) return encode_as_sentencepiece(text);
  std::vector<int> ids;
  encode_plain(*this, text, true, ids);
  return ids;
}

Tokenizer::Encoding Tokenizer::encode(std::string_view text, int limit) const {
  std::vector<int> ids = opening_ids;
  std::size_t plain_start = 0;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t length = 0;
    int id = 0;
    for (const auto& [content, token_id] : added_tokens) {
      if (content.size() > length && text.substr(at).starts_with(content)) {
        length = content.size();
        id = token_id;
      }
    }
    if (length == 0) {
      ++at;
      continue;
    }
    encode_plain(*this, std::string(text.substr(plain_start, at - plain_start)), plain_start == 0,
                 ids);
    ids.push_back(id);
    plain_start = at += length;
  }
  encode_plain(*this, std::string(text.substr(plain_start)), plain_start == 0, ids);

  const int dropped = std::max(0, count_of(ids) + count_of(closing_ids) - limit);
  ids.resize(ids.size() - dropped);
  ids.insert(ids.end(), closing_ids.begin(), closing_ids.end());
  if (ids.empty()) ids.push_back(added_id(kEndOfText).value_or(0));
  return {std::move(ids), dropped};
}

}  // namespace sparsp
