#include "text/html_entities.hpp"

#include <algorithm>
#include <map>

#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

using Entities = std::map<std::u32string, char32_t, std::less<>>;

// The names of U+00A0 to U+00FF, in order.
constexpr std::string_view kLatinNames =
    "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg "
    "plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest "
    "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute "
    "Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc "
    "Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute "
    "ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide "
    "oslash ugrave uacute ucirc uuml yacute thorn yuml";

/// Keys end in their semicolon. The oldest entities are also known without one.
Entities make_entities() {
  const std::map<std::string, char32_t> recent{
      {"apos", 0x0027},   {"ndash", 0x2013},  {"mdash", 0x2014},  {"lsquo", 0x2018},
      {"rsquo", 0x2019},  {"sbquo", 0x201A},  {"ldquo", 0x201C},  {"rdquo", 0x201D},
      {"bdquo", 0x201E},  {"hellip", 0x2026}, {"bull", 0x2022},   {"dagger", 0x2020},
      {"permil", 0x2030}, {"prime", 0x2032},  {"lsaquo", 0x2039}, {"rsaquo", 0x203A},
      {"euro", 0x20AC},   {"trade", 0x2122},  {"larr", 0x2190},   {"uarr", 0x2191},
      {"rarr", 0x2192},   {"darr", 0x2193},   {"harr", 0x2194},   {"minus", 0x2212},
      {"infin", 0x221E},  {"ne", 0x2260},     {"le", 0x2264},     {"ge", 0x2265},
      {"hearts", 0x2665}, {"ensp", 0x2002},   {"emsp", 0x2003},   {"thinsp", 0x2009},
      {"zwnj", 0x200C},   {"zwj", 0x200D},    {"OElig", 0x0152},  {"oelig", 0x0153},
      {"Scaron", 0x0160}, {"scaron", 0x0161}};
  std::map<std::string, char32_t> oldest{{"amp", '&'}, {"AMP", '&'}, {"lt", '<'},   {"LT", '<'},
                                         {"gt", '>'},  {"GT", '>'},  {"quot", '"'}, {"QUOT", '"'}};
  char32_t next = 0xA0;
  for (const std::string& name : split(kLatinNames, ' ')) oldest[name] = next++;
  Entities entities;
  for (const auto& [name, character] : recent) entities[decode_utf8(name + ";")] = character;
  for (const auto& [name, character] : oldest) {
    entities[decode_utf8(name + ";")] = entities[decode_utf8(name)] = character;
  }
  return entities;
}

struct Reference {
  char32_t character = 0;
  std::size_t length = 0;  ///< After the ampersand; 0 if there is no reference.
};

Reference read_named(std::u32string_view text) {
  static const Entities entities = make_entities();
  constexpr std::size_t kLongestName = 8;
  for (std::size_t length = std::min(text.size(), kLongestName); length > 1; --length) {
    const auto found = entities.find(text.substr(0, length));
    if (found != entities.end()) return {found->second, length};
  }
  return {};
}

Reference read_numeric(std::u32string_view text) {
  constexpr char32_t kBeyondUnicode = 0x110000;
  const bool is_hex = text.starts_with(U"#x") || text.starts_with(U"#X");
  const std::u32string_view digits = is_hex ? U"0123456789abcdefABCDEF" : U"0123456789";
  const std::size_t first = is_hex ? 2 : 1;
  const std::size_t end = std::min(text.find_first_not_of(digits, first), text.size());
  if (end == first) return {};
  char32_t value = 0;
  for (const char32_t digit : text.substr(first, end - first)) {
    const auto index = static_cast<char32_t>(digits.find(digit));
    value = std::min<char32_t>(value * (is_hex ? 16 : 10) + (index < 16 ? index : index - 6),
                               kBeyondUnicode);
  }
  const bool is_invalid = value == 0 || value == kBeyondUnicode || (value >> 11U) == 0x1B;
  return {is_invalid ? U'\uFFFD' : from_windows_1252(value),
          end + (text.substr(end).starts_with(';') ? 1 : 0)};
}

}  // namespace

char32_t from_windows_1252(char32_t character) {
  constexpr std::u32string_view kPrintable =
      U"\u20AC\x81\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\x8D\u017D\x8F"
      U"\x90\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\x9D\u017E"
      U"\u0178";
  return character >= 0x80 && character < 0xA0 ? kPrintable[character - 0x80] : character;
}

std::u32string unescape_html(std::u32string_view text, bool needs_semicolon) {
  std::u32string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    Reference reference;
    if (text[i] == '&') {
      const std::u32string_view rest = text.substr(i + 1);
      reference = rest.starts_with('#') ? read_numeric(rest) : read_named(rest);
    }
    if (reference.length == 0 || (needs_semicolon && text[i + reference.length] != ';')) {
      result += text[i];
    } else {
      result += reference.character;
      i += reference.length;
    }
  }
  return result;
}

}  // namespace sparsp
