#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sparsp::kernels {

/// The host's E4M3: a sign, four bits of exponent and three of fraction, with no infinity.
/// The conversions have no branches, so that loops over them vectorise.
struct Float8 {
  static constexpr float kLargest = 448;

  std::uint8_t bits;

  Float8() = default;

  /// Rounds to nearest, ties to even, and stops at the largest value.
  explicit Float8(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = std::min(wide & 0x7FFFFFFFU, std::bit_cast<std::uint32_t>(kLargest));
    const std::uint32_t normal = ((size + 0x7FFFFU + (size >> 20U & 1U)) >> 20U) - (120U << 3U);
    // Floats near 2^14 lie as far apart as E4M3's subnormal values, so the sum does the rounding.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0x1p14F) & 0xFU;
    const std::uint32_t rounded = std::bit_cast<float>(size) < 0x1p-6F ? subnormal : normal;
    bits = static_cast<std::uint8_t>(
        (wide & 0x7FFFFFFFU) > 0x7F800000U ? kNan : (wide >> 24U & 0x80U) | rounded);
  }

  explicit operator float() const {
    const std::uint32_t size = bits & kNan;
    const std::uint32_t normal = size == kNan ? 0x7FC00000U : (size + (120U << 3U)) << 20U;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-9F);
    return std::bit_cast<float>((size < 8 ? subnormal : normal) | (bits & 0x80U) << 24U);
  }

 private:
  static constexpr std::uint32_t kNan = 0x7F;
};

}  // namespace sparsp::kernels
