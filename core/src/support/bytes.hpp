#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Plain values as they lie in memory, for files and messages.

namespace sparsp {

template <typename Container>
[[nodiscard]] std::string_view text_of_values(const Container& values) {
  return {reinterpret_cast<const char*>(std::data(values)), std::span(values).size_bytes()};
}

template <typename Value>
[[nodiscard]] std::string_view text_of_value(const Value& value) {
  return text_of_values(std::span(&value, 1));
}

/// As many as `text` holds whole.
template <typename Value>
[[nodiscard]] std::vector<Value> values_in(std::string_view text) {
  static_assert(std::is_trivially_copyable_v<Value>);
  std::vector<Value> values(text.size() / sizeof(Value));
  text.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Value));
  return values;
}

/// Throws std::out_of_range if `text` is too short.
template <typename Value>
[[nodiscard]] Value value_in(std::string_view text) {
  return values_in<Value>(text.substr(0, sizeof(Value))).at(0);
}

}  // namespace sparsp
