#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/host_device.hpp"

// The ways in which files store weights. Values come in blocks that share their scales; for the
// plain types a block is one value. The layouts from Q8_0 on are those of GGUF.

namespace sparsp::kernels {

enum class Encoding : std::uint8_t {
  f32,
  f16,
  bf16,
  e4m3,
  e5m2,
  i8,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k
};

struct BlockLayout {
  int values;
  int bytes;

  /// `count` must be whole blocks.
  [[nodiscard]] constexpr std::int64_t bytes_of(std::int64_t count) const {
    return count / values * bytes;
  }
};

[[nodiscard]] SPARSP_HOST_DEVICE constexpr BlockLayout layout_of(Encoding encoding) {
  switch (encoding) {
    case Encoding::f32:
      return {1, 4};
    case Encoding::f16:
    case Encoding::bf16:
      return {1, 2};
    case Encoding::e4m3:
    case Encoding::e5m2:
    case Encoding::i8:
      return {1, 1};
    case Encoding::q8_0:
      return {32, 34};
    case Encoding::q4_0:
      return {32, 18};
    case Encoding::q4_1:
      return {32, 20};
    case Encoding::q5_0:
      return {32, 22};
    case Encoding::q5_1:
      return {32, 24};
    case Encoding::q2_k:
      return {256, 84};
    case Encoding::q3_k:
      return {256, 110};
    case Encoding::q4_k:
      return {256, 144};
    case Encoding::q5_k:
      return {256, 176};
    default:
      return {256, 210};
  }
}

[[nodiscard]] constexpr bool is_quantised(Encoding encoding) { return encoding >= Encoding::e4m3; }

/// Calls `visit` with the encoding as a constant.
template <Encoding Candidate = Encoding::f32, typename Visit>
void with_encoding(Encoding encoding, const Visit& visit) {
  if (encoding == Candidate) {
    visit(std::integral_constant<Encoding, Candidate>());
  } else if constexpr (Candidate != Encoding::q6_k) {
    with_encoding<static_cast<Encoding>(static_cast<int>(Candidate) + 1)>(encoding, visit);
  }
}

/// One block, at any alignment.
class EncodedBlock {
 public:
  SPARSP_HOST_DEVICE explicit EncodedBlock(const std::uint8_t* bytes) : bytes_(bytes) {}

  template <Encoding Kind>
  [[nodiscard, gnu::always_inline]] SPARSP_HOST_DEVICE float value(int i) const {
    using enum Encoding;
    if constexpr (Kind == f32)
      return as_float(word(0) | word(2) << 16U);
    else if constexpr (Kind == f16)
      return half(0);
    else if constexpr (Kind == bf16)
      return as_float(word(0) << 16U);
    else if constexpr (Kind == e5m2)
      return from_half(bytes_[0] << 8U);
    else if constexpr (Kind == e4m3)
      return from_e4m3(bytes_[0]);
    else if constexpr (Kind == i8)
      return static_cast<std::int8_t>(bytes_[0]);
    else if constexpr (Kind == q8_0)
      return times(half(0), static_cast<std::int8_t>(bytes_[2 + i]));
    else if constexpr (Kind == q4_0)
      return times(half(0), field<4, 16>(2, i) - 8);
    else if constexpr (Kind == q4_1)
      return times(half(0), field<4, 16>(4, i)) + half(2);
    else if constexpr (Kind == q5_0)
      return times(half(0), five_bits(2, i) - 16);
    else if constexpr (Kind == q5_1)
      return times(half(0), five_bits(4, i)) + half(2);
    else if constexpr (Kind == q2_k)
      return value_of_q2_k(i);
    else if constexpr (Kind == q3_k)
      return value_of_q3_k(i);
    else if constexpr (Kind == q4_k)
      return scaled_in_eighths(i, field<4, 32>(16, i));
    else if constexpr (Kind == q5_k)
      return scaled_in_eighths(i, field<4, 32>(48, i) + 16 * field<1, 32>(16, i));
    else
      return value_of_q6_k(i);
  }

 private:
  SPARSP_HOST_DEVICE static float as_float(std::uint32_t bits) {
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  SPARSP_HOST_DEVICE static float from_half(std::uint32_t bits) {
    const std::uint32_t magnitude = (bits & 0x7FFFU) << 13U;
    // The product moves the exponent to fp32's bias, and normalises subnormal values too.
    const float size = (bits & 0x7C00U) == 0x7C00U ? as_float(magnitude | 0x7F800000U)
                                                   : as_float(magnitude) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -size : size;
  }

  SPARSP_HOST_DEVICE static float from_e4m3(std::uint32_t bits) {
    const std::uint32_t size = (bits & 0x7FU) == 0x7FU ? 0x7E00U : (bits & 0x7FU) << 7U;
    return 256 * from_half((bits & 0x80U) << 8U | size);
  }

  SPARSP_HOST_DEVICE static float times(float scale, int level) {
    return scale * static_cast<float>(level);
  }

  [[nodiscard]] SPARSP_HOST_DEVICE std::uint32_t word(int at) const {
    return bytes_[at] | bytes_[at + 1] << 8U;
  }
  [[nodiscard]] SPARSP_HOST_DEVICE float half(int at) const { return from_half(word(at)); }

  /// Entry `i` of an array that fills the lowest bits of `Run` bytes, then their next bits, and so
  /// on, before it moves to the next run.
  template <int Bits, int Run>
  [[nodiscard]] SPARSP_HOST_DEVICE int field(int start, unsigned i) const {
    constexpr unsigned kPerByte = 8 / Bits;
    const unsigned byte = bytes_[start + i / (Run * kPerByte) * Run + i % Run];
    return static_cast<int>(byte >> (i / Run % kPerByte * Bits) & ((1U << Bits) - 1));
  }

  [[nodiscard]] SPARSP_HOST_DEVICE int five_bits(int start, int i) const {
    return field<4, 16>(start + 4, i) + 16 * field<1, 1>(start, i);
  }

  [[nodiscard]] SPARSP_HOST_DEVICE float value_of_q2_k(int i) const {
    const int scales = bytes_[i / 16];
    return times(half(80), scales % 16 * field<2, 32>(16, i)) - times(half(82), scales / 16);
  }

  [[nodiscard]] SPARSP_HOST_DEVICE float value_of_q3_k(int i) const {
    const int scale = field<4, 8>(96, i / 16) + 16 * field<2, 4>(104, i / 16) - 32;
    return times(half(108), scale * (field<2, 32>(32, i) + 4 * field<1, 32>(0, i) - 4));
  }

  /// Each eighth of the block has a scale and an offset of six bits.
  [[nodiscard]] SPARSP_HOST_DEVICE float scaled_in_eighths(int i, int level) const {
    const int scale = bytes_[4 + i / 32 % 4];
    const int offset = bytes_[8 + i / 32 % 4];
    const int rest = bytes_[12 + i / 32 % 4];
    return times(half(0), level * (i < 128 ? scale % 64 : scale / 64 * 16 + rest % 16)) -
           times(half(2), i < 128 ? offset % 64 : offset / 64 * 16 + rest / 16);
  }

  [[nodiscard]] SPARSP_HOST_DEVICE float value_of_q6_k(int i) const {
    const int level = field<4, 64>(0, i) + 16 * field<2, 32>(128, i) - 32;
    return times(half(208), static_cast<std::int8_t>(bytes_[192 + i / 16]) * level);
  }

  const std::uint8_t* bytes_;
};

}  // namespace sparsp::kernels
