#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace sparsp {

/// Cuts a word into the pieces with the highest total score.
class Unigram {
 public:
  using Vocabulary = std::vector<std::pair<std::string, double>>;

  Unigram() = default;
  Unigram(const Vocabulary& vocabulary, int unknown_id);

  /// A run of characters that no piece covers becomes one unknown id.
  void encode(std::string_view word, std::vector<int>& ids) const;

 private:
  struct Piece {
    int id = 0;
    double score = 0;
  };

  std::unordered_map<std::string, Piece> pieces_;
  std::size_t longest_piece_ = 0;
  Piece unknown_;
};

}  // namespace sparsp
