#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sparsp {

[[nodiscard]] bool is_valid_utf8(std::string_view text);
/// Throws InvalidArgument unless `text` is valid UTF-8.
[[nodiscard]] std::u32string decode_utf8(std::string_view text);
[[nodiscard]] std::string encode_utf8(std::u32string_view text);

[[nodiscard]] std::string normalize_nfc(std::string_view text);
[[nodiscard]] std::string normalize_nfkc(std::string_view text);
[[nodiscard]] std::string lowercase(std::string_view text);
/// What Python's str.isspace() accepts.
[[nodiscard]] bool is_space(char32_t character);

/// The parts of `text` that a Perl-style pattern matches, and those between them if wanted.
[[nodiscard]] std::vector<std::string> split_at_matches(std::string_view text,
                                                        const std::string& pattern,
                                                        bool keeps_gaps);
[[nodiscard]] bool has_match(std::string_view text, const std::string& pattern);

/// Replaces every match of a Perl-style pattern by `replacement`, taken literally.
[[nodiscard]] std::string replace_matches(std::string_view text, const std::string& pattern,
                                          std::string_view replacement);

}  // namespace sparsp
