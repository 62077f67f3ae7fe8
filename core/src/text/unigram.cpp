#include "text/unigram.hpp"

#include <algorithm>

namespace sparsp {

Unigram::Unigram(const Vocabulary& vocabulary, int unknown_id) : unknown_{unknown_id, 0} {
  constexpr double kUnknownPenalty = 10;
  pieces_.reserve(vocabulary.size());
  int id = 0;
  for (const auto& [text, score] : vocabulary) {
    pieces_[text] = {id++, score};
    longest_piece_ = std::max(longest_piece_, text.size());
    unknown_.score = std::min(unknown_.score, score - kUnknownPenalty);
  }
}

void Unigram::encode(std::string_view word, std::vector<int>& ids) const {
  struct Path {
    double score = 0;
    std::size_t last_start = 0;
    int last_id = -1;
  };
  const auto next_character = [&](std::size_t at) {
    ++at;
    while (at < word.size() && (static_cast<unsigned char>(word[at]) & 0xC0U) == 0x80U) ++at;
    return at;
  };

  std::vector<Path> best(word.size() + 1);  // [end]: the best way to spell the word up to there
  for (std::size_t start = 0; start < word.size(); start = next_character(start)) {
    const auto offer = [&](std::size_t end, const Piece& piece) {
      const double score = best[start].score + piece.score;
      if (best[end].last_id < 0 || score > best[end].score) best[end] = {score, start, piece.id};
    };
    const std::size_t first_end = next_character(start);
    const std::size_t last_end = std::max(first_end, std::min(word.size(), start + longest_piece_));
    for (std::size_t end = first_end; end <= last_end; end = next_character(end)) {
      const auto found = pieces_.find(std::string(word.substr(start, end - start)));
      if (found != pieces_.end()) {
        offer(end, found->second);
      } else if (end == first_end) {
        offer(end, unknown_);
      }
    }
  }

  std::vector<int> reversed;
  for (std::size_t end = word.size(); end > 0; end = best[end].last_start) {
    const int id = best[end].last_id;
    if (id != unknown_.id || reversed.empty() || reversed.back() != id) reversed.push_back(id);
  }
  ids.insert(ids.end(), reversed.rbegin(), reversed.rend());
}

}  // namespace sparsp
