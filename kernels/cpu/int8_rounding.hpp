#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/int8_step.hpp"

namespace sparsp::kernels::cpu {

/// Keeps a NaN, which then reaches the result through a scale. An integer would hide it.
inline float step_of(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) {
    if (std::abs(value) > largest || std::isnan(value)) largest = std::abs(value);
  }
  return int8_step(largest);
}

/// The low byte of the nearest integer, ties to even. Unlike a cast, it is defined for a NaN.
inline std::uint8_t round_to_byte(float value) {
  constexpr float kIntegerBias = 12582912;
  return static_cast<std::uint8_t>(std::bit_cast<std::uint32_t>(value + kIntegerBias));
}

inline std::int8_t round_to_steps(float value, float step) {
  return static_cast<std::int8_t>(round_to_byte(value / step));
}

template <typename Integer>
std::int32_t dot_integers(const Integer* left, const Integer* right, std::int64_t count) {
  std::int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

}  // namespace sparsp::kernels::cpu
