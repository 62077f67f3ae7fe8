#include "text/unicode.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <optional>

#include "support/require.hpp"

namespace sparsp {
namespace {

const std::uint8_t* bytes(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.empty() ? "" : text.data());
}

std::optional<std::u32string> try_decode(std::string_view text) {
  std::u32string decoded;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto length = utf8proc_iterate(bytes(text), std::ssize(text), &character);
    if (length < 0) return std::nullopt;
    decoded += static_cast<char32_t>(character);
    text.remove_prefix(static_cast<std::size_t>(length));
  }
  return decoded;
}

std::string normalize(std::string_view text, int extra_options) {
  std::uint8_t* result = nullptr;
  const auto options = static_cast<unsigned>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | extra_options);
  const auto length =
      utf8proc_map(bytes(text), std::ssize(text), &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<std::uint8_t, void (*)(void*)> owner(result, std::free);
  require(length >= 0, "the text is not valid UTF-8");
  return {result, result + length};
}

std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> compile_pattern(const std::string& pattern) {
  int error = 0;
  PCRE2_SIZE position = 0;
  pcre2_code* code =
      pcre2_compile(bytes(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C,
                    &error, &position, nullptr);
  require(code != nullptr, "\"{}\" is not a valid regular expression", pattern);
  return {code, pcre2_code_free};
}

}  // namespace

bool is_valid_utf8(std::string_view text) { return try_decode(text).has_value(); }

std::u32string decode_utf8(std::string_view text) {
  auto decoded = try_decode(text);
  if (!decoded) reject("the text is not valid UTF-8");
  return std::move(*decoded);
}

std::string encode_utf8(std::u32string_view text) {
  std::string encoded;
  for (const char32_t character : text) {
    std::array<std::uint8_t, 4> units{};
    const auto length =
        utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), units.data());
    encoded.append(units.begin(), units.begin() + length);
  }
  return encoded;
}

std::string normalize_nfc(std::string_view text) { return normalize(text, 0); }
std::string normalize_nfkc(std::string_view text) { return normalize(text, UTF8PROC_COMPAT); }

std::string lowercase(std::string_view text) {
  std::u32string characters = decode_utf8(text);
  for (char32_t& character : characters) {
    character = static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
  }
  return encode_utf8(characters);
}

bool is_space(char32_t character) {
  const utf8proc_property_t* property =
      utf8proc_get_property(static_cast<utf8proc_int32_t>(character));
  return property->category == UTF8PROC_CATEGORY_ZS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

std::vector<std::string> split_at_matches(std::string_view text, const std::string& pattern,
                                          bool keeps_gaps) {
  const auto code = compile_pattern(pattern);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create_from_pattern(code.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string> parts;
  std::size_t done = 0;
  // The first call checks the whole text, which the others need not do again.
  while (pcre2_match(code.get(), bytes(text), text.size(), done,
                     PCRE2_NOTEMPTY | (done > 0 ? PCRE2_NO_UTF_CHECK : 0), match.get(),
                     nullptr) > 0 &&
         range[1] > done) {
    if (keeps_gaps && range[0] > done) parts.emplace_back(text.substr(done, range[0] - done));
    parts.emplace_back(text.substr(range[0], range[1] - range[0]));
    done = range[1];
  }
  if (keeps_gaps && done < text.size()) parts.emplace_back(text.substr(done));
  return parts;
}

bool has_match(std::string_view text, const std::string& pattern) {
  return !split_at_matches(text, pattern, false).empty();
}

std::string replace_matches(std::string_view text, const std::string& pattern,
                            std::string_view replacement) {
  const auto code = compile_pattern(pattern);
  std::string result(text.size() + 1, '\0');
  int status = PCRE2_ERROR_NOMEMORY;
  while (status == PCRE2_ERROR_NOMEMORY) {
    PCRE2_SIZE length = result.size();  // comes back as the length used, or else the length needed
    status = pcre2_substitute(
        code.get(), bytes(text), text.size(), 0,
        PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_LITERAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH,
        nullptr, nullptr, bytes(replacement), replacement.size(),
        reinterpret_cast<PCRE2_UCHAR*>(result.data()), &length);
    if (status >= 0 || status == PCRE2_ERROR_NOMEMORY) result.resize(length);
  }
  require(status >= 0, "the pattern \"{}\" cannot be matched against this text", pattern);
  return result;
}

}  // namespace sparsp
