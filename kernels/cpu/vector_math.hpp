#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numbers>

#include "kernels/bfloat16.hpp"
#include "kernels/matrix.hpp"

// Always inlined, so that each instruction set's copy of a kernel vectorises these in its own way.

namespace sparsp::kernels::cpu {

constexpr float kLog2E = std::numbers::log2e_v<float>;
/// Finite, so that subtracting it from itself gives no NaN.
constexpr float kNoLogit = -1e30F;
constexpr std::ptrdiff_t kLargestSide = 128;  // of blocks and heads

/// 2^x within 2e-7 of the true value; exactly 0 at and below -126.5, -infinity included.
[[gnu::always_inline]] inline float exp2_fast(float x) {
  constexpr float kRounder = 12582912.0F + 127;  // leaves the biased exponent in the low bits
  const float above = x < -127.0F ? -127.0F : x;
  const float bounded = above > 127.0F ? 127.0F : above;
  const float shifted = bounded + kRounder;
  const float f = bounded - (shifted - kRounder);
  float series = 1.5403530e-4F;
  series = series * f + 1.3333558e-3F;
  series = series * f + 9.6181291e-3F;
  series = series * f + 5.5504109e-2F;
  series = series * f + 2.4022651e-1F;
  series = series * f + std::numbers::ln2_v<float>;
  return (series * f + 1) * std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23U);
}

[[gnu::always_inline]] inline float silu(float x) { return x / (1 + exp2_fast(-x * kLog2E)); }

[[gnu::always_inline]] inline float tanh_gelu(float x) {
  return x / (1 + exp2_fast(kLog2E * x * (-0.0713548163F * x * x - 1.5957691216F)));
}

template <typename From, typename To>
[[gnu::always_inline]] inline void convert(const From* from, std::int64_t count, To* to) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = To(from[i]);
}

[[gnu::always_inline]] inline void load_row(const Matrix& matrix, std::int64_t row, float* values) {
  if (matrix.type == DType::f32) {
    convert(static_cast<const float*>(matrix.at(row)), matrix.columns, values);
  } else {
    convert(static_cast<const Bfloat16*>(matrix.at(row)), matrix.columns, values);
  }
}

[[gnu::always_inline]] inline void store_row(const float* values, const Matrix& matrix,
                                             std::int64_t row) {
  if (matrix.type == DType::f32) {
    convert(values, matrix.columns, static_cast<float*>(matrix.at(row)));
  } else {
    convert(values, matrix.columns, static_cast<Bfloat16*>(matrix.at(row)));
  }
}

}  // namespace sparsp::kernels::cpu
