#pragma once

#include <string>
#include <string_view>

namespace sparsp {

/// Resolves numeric references, Latin-1's named ones, and those of common punctuation.
[[nodiscard]] std::u32string unescape_html(std::u32string_view text, bool needs_semicolon);

/// Reads U+0080 to U+009F as the Windows characters that their writers meant.
[[nodiscard]] char32_t from_windows_1252(char32_t character);

}  // namespace sparsp
