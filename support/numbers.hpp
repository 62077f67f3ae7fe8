#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>
#include <span>

namespace sparsp {

template <typename Integer>
[[nodiscard]] constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Integer>
[[nodiscard]] constexpr Integer round_up(Integer value, Integer multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// A container's size as the int that counts ranks, heads and blocks everywhere.
template <typename Container>
[[nodiscard]] constexpr int count_of(const Container& container) {
  return static_cast<int>(std::size(container));
}

[[nodiscard]] inline bool are_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace sparsp
