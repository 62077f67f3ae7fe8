#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace sparsp {

/// Spells each byte as one printable character, as byte-level vocabularies do.
[[nodiscard]] std::string spell_bytes(std::string_view text);

/// Cuts a word into characters, and joins neighbours in the order in which training did.
class BytePairs {
 public:
  using Vocabulary = std::unordered_map<std::string, int>;
  using Merges = std::vector<std::pair<std::string, std::string>>;

  /// `word_ending` is appended to a word's last character. With `prefers_whole_words`, a word that
  /// the vocabulary holds is one token, whatever the merges say.
  BytePairs(Vocabulary vocabulary, const Merges& merges, std::string word_ending,
            bool prefers_whole_words);

  /// Characters that the vocabulary lacks are left out.
  void encode(const std::string& word, std::vector<int>& ids) const;

 private:
  struct Merge {
    int rank = 0;
    int id = 0;
  };

  [[nodiscard]] static std::uint64_t key_of(int left, int right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }
  [[nodiscard]] std::vector<int> ids_of_characters(const std::string& word) const;

  Vocabulary vocabulary_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::string word_ending_;
  bool prefers_whole_words_;
};

}  // namespace sparsp
