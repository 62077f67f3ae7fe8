#include "text/clean_prompt.hpp"

#include "text/html_entities.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

bool within(char32_t character, char32_t first, char32_t last) {
  return character >= first && character <= last;
}

bool is_stray_control(char32_t c) {
  return c <= 0x08 || c == 0x0B || within(c, 0x0E, 0x1F) || c == 0x7F ||
         within(c, 0x206A, 0x206F) || c == 0xFEFF || within(c, 0xFFF9, 0xFFFC);
}

bool is_ligature_or_width_form(char32_t c) {
  return within(c, 0x0132, 0x0133) || within(c, 0x01C4, 0x01CC) || within(c, 0x01F1, 0x01F3) ||
         c == 0x0149 || within(c, 0xFB00, 0xFB06) || c == 0x3000 || within(c, 0xFF01, 0xFFEF);
}

std::string fix_character(char32_t c) {
  if (c == 0x02BC || within(c, 0x2018, 0x201B)) return "'";
  if (within(c, 0x201C, 0x201F)) return "\"";
  if (c == 0xFB05) return "ſt";  // NFKC would go on to replace the long s
  if (is_stray_control(c)) return "";
  const std::string text = encode_utf8({&c, 1});
  return is_ligature_or_width_form(c) ? normalize_nfkc(text) : text;
}

std::string fix_text(std::string text) {
  const bool may_be_markup = text.find('<') != std::string::npos;
  for (std::string before; text != before;) {
    before = text;
    std::u32string characters = decode_utf8(replace_matches(text, R"(\x1b\[[\d;]*[a-zA-Z])", ""));
    if (!may_be_markup) characters = unescape_html(characters, true);
    text.clear();
    for (const char32_t c : characters) text += fix_character(from_windows_1252(c));
    text = normalize_nfc(text);
  }
  return text;
}

}  // namespace

std::string clean_prompt(std::string_view prompt) {
  const std::u32string fixed = decode_utf8(fix_text(std::string(prompt)));
  std::u32string cleaned;
  for (const char32_t c : unescape_html(unescape_html(fixed, false), false)) {
    if (!is_space(c)) {
      cleaned += c;
    } else if (!cleaned.empty() && cleaned.back() != ' ') {
      cleaned += ' ';
    }
  }
  if (cleaned.ends_with(' ')) cleaned.pop_back();
  return encode_utf8(cleaned);
}

}  // namespace sparsp
