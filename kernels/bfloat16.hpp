#pragma once

#include <bit>
#include <cstdint>

namespace sparsp::kernels {

/// The host's bf16. The conversions have no branches, so that loops over them vectorise.
struct Bfloat16 {
  std::uint16_t bits;

  Bfloat16() = default;

  /// Rounds to nearest, ties to even.
  explicit Bfloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = wide + 0x7FFFU + ((wide >> 16U) & 1U);
    // Rounding a NaN's payload could carry into the sign and leave a zero.
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<std::uint16_t>((is_nan ? 0x7FC00000U : rounded) >> 16U);
  }

  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

}  // namespace sparsp::kernels
