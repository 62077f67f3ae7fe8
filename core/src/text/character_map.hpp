#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sparsp {

/// What any rule may put in place of a character or a match. NFKC needs 33.
constexpr std::size_t kLongestReplacementBytes = 64;

/// SentencePiece's precompiled normalisation, as tokenizer.json stores it: in base64, the size of
/// a double-array trie, the trie, and the null-terminated replacements that its leaves point to.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view base64);

  [[nodiscard]] std::string apply(std::string_view text) const;

 private:
  [[nodiscard]] std::optional<std::string> replacement_of(std::string_view text) const;

  std::vector<std::uint32_t> trie_;
  std::string replacements_;
};

}  // namespace sparsp
