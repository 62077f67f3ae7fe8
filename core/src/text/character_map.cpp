#include "text/character_map.hpp"

#include <utf8proc.h>

#include <cstring>

#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  unsigned count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const std::size_t value = kDigits.find(digit);
    require(value != std::string_view::npos, "the character map is not base64");
    bits = bits << 6U | value;
    count += 6;
    if (count >= 8) {
      count -= 8;
      bytes += static_cast<char>(bits >> count);
    }
  }
  return bytes;
}

std::uint32_t offset_of(std::uint32_t unit) { return unit >> 10U << ((unit & 0x200U) >> 6U); }

}  // namespace

CharacterMap::CharacterMap(std::string_view base64) {
  const std::string bytes = decode_base64(base64);
  std::uint32_t trie_bytes = 0;
  if (bytes.size() >= 4) std::memcpy(&trie_bytes, bytes.data(), 4);
  require(trie_bytes >= 4 && trie_bytes <= bytes.size() - 4, "the character map is cut short");
  trie_.resize(trie_bytes / 4);
  std::memcpy(trie_.data(), &bytes[4], trie_.size() * 4);
  replacements_ = bytes.substr(4 + std::size_t{trie_bytes});
  std::size_t length = 0;
  for (const char byte : replacements_) {
    length = byte == '\0' ? 0 : length + 1;
    require(length <= kLongestReplacementBytes,
            "the character map inserts more than the limit of {} bytes", kLongestReplacementBytes);
  }
}

// The shortest matching prefix wins, as it does in the tokenizers library.
std::optional<std::string> CharacterMap::replacement_of(std::string_view text) const {
  std::size_t node = offset_of(trie_[0]);
  for (const char letter : text) {
    const auto label = static_cast<unsigned char>(letter);
    node ^= label;
    if (label == 0 || node >= trie_.size() || (trie_[node] & 0x800000FFU) != label) break;
    const bool has_leaf = (trie_[node] & 0x100U) != 0;
    node ^= offset_of(trie_[node]);
    if (has_leaf && node < trie_.size()) {
      const std::size_t start = trie_[node] & 0x7FFFFFFFU;
      if (start >= replacements_.size()) break;
      return &replacements_[start];
    }
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text) const {
  constexpr std::size_t kLongestWholeGrapheme = 5;
  const std::u32string characters = decode_utf8(text);
  std::string result;
  utf8proc_int32_t state = 0;
  for (std::size_t begin = 0, end = 1; begin < characters.size(); begin = end++) {
    while (end < characters.size() &&
           !utf8proc_grapheme_break_stateful(static_cast<int>(characters[end - 1]),
                                             static_cast<int>(characters[end]), &state)) {
      ++end;
    }
    const std::u32string grapheme = characters.substr(begin, end - begin);
    const std::string whole = encode_utf8(grapheme);
    const auto replacement = replacement_of(whole);
    if (replacement && whole.size() <= kLongestWholeGrapheme) {
      result += *replacement;
      continue;
    }
    for (const char32_t character : grapheme) {
      const std::string single = encode_utf8({&character, 1});
      result += replacement_of(single).value_or(single);
    }
  }
  return result;
}

}  // namespace sparsp
