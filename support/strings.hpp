#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/require.hpp"

namespace sparsp {

/// Empty text has no parts.
[[nodiscard]] inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t begin = 0; !text.empty() && begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

/// Takes `prefix` off the text, and says whether it was there.
inline bool remove_prefix(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

inline bool remove_suffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

[[nodiscard]] inline std::string replace_all(std::string_view text, std::string_view from,
                                             std::string_view to) {
  std::string result;
  for (auto at = text.find(from); !from.empty() && at != std::string_view::npos;
       at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// Nothing unless the whole text is one number.
template <typename Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// The same for the value of an option, or else throws InvalidArgument.
template <typename Number>
[[nodiscard]] Number require_number(std::string_view name, std::string_view text) {
  const std::optional<Number> value = parse_number<Number>(text);
  if (!value) {
    reject("{} is \"{}\"; it must be a {}number{}", name, text,
           std::is_integral_v<Number> ? "whole " : "",
           std::is_unsigned_v<Number> ? " from 0 up" : "");
  }
  return *value;
}

}  // namespace sparsp
