#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Plain values as they lie in memory, for files and messages.

namespace sparsp {

template <typename Container>
[[nodiscard]] std::string_view raw_bytes(const Container& values) {
  return {reinterpret_cast<const char*>(std::data(values)), std::span(values).size_bytes()};
}

template <typename Value>
[[nodiscard]] std::string_view raw_bytes_of(const Value& value) {
  return raw_bytes(std::span(&value, 1));
}

/// As many as `bytes` holds whole.
template <typename Value>
[[nodiscard]] std::vector<Value> values_in(std::string_view bytes) {
  static_assert(std::is_trivially_copyable_v<Value>);
  std::vector<Value> values(bytes.size() / sizeof(Value));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Value));
  return values;
}

/// Throws std::out_of_range if `bytes` is too short.
template <typename Value>
[[nodiscard]] Value value_in(std::string_view bytes) {
  return values_in<Value>(bytes.substr(0, sizeof(Value))).at(0);
}

}  // namespace sparsp
