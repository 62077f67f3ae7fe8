#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace sparsp::kernels {

/// The host's E4M3: a sign, four bits of exponent and three of fraction, with no infinity.
struct Float8 {
  static constexpr float kLargest = 448;

  std::uint8_t bits;

  Float8() = default;

  /// Rounds to nearest, ties to even, and stops at the largest value.
  explicit Float8(float value) : bits(kNan) {
    if (std::isnan(value)) return;
    const float size = std::min(std::abs(value), kLargest);
    const int exponent = std::max(std::ilogb(size), kLowestExponent);
    const auto eighths = static_cast<int>(std::nearbyint(std::ldexp(size, 3 - exponent)));
    bits = static_cast<std::uint8_t>((std::signbit(value) ? 0x80 : 0) +
                                     8 * (exponent - kLowestExponent) + eighths);
  }

  explicit operator float() const {
    const int size = bits & kNan;
    if (size == kNan) return NAN;
    const int exponent = std::max(size / 8, 1) - 1;
    const float value =
        std::ldexp(static_cast<float>(size - 8 * exponent), exponent + kLowestExponent - 3);
    return bits == size ? value : -value;
  }

 private:
  static constexpr int kLowestExponent = -6;
  static constexpr std::uint8_t kNan = 0x7F;
};

}  // namespace sparsp::kernels
