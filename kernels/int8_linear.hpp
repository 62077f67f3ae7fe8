#pragma once

#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/matrix.hpp"

// Linear layers with weights and activations in 8 bits (W8A8), in the format of ComfyUI's files.

namespace sparsp::kernels {

/// ConvRot multiplies each group of columns by an orthonormal Kronecker power of the 4x4 matrix of
/// ones with -1 on its anti-diagonal. Done to both operands, that spreads outlying channels and
/// keeps the product. The value is a group's size, which must divide the number of columns.
enum class ConvRot : std::uint16_t { none = 1, group_64 = 64, group_256 = 256 };

/// What rows of this width get, as tokens and as weights. ComfyUI's files have groups of 256.
[[nodiscard]] constexpr ConvRot rotation_for(std::int64_t columns) {
  return columns % 256 == 0 ? ConvRot::group_256 : ConvRot::group_64;
}

/// Contiguous rows of signed bytes, each with a scale: tokens, or a weight's output channels.
struct Int8Rows {
  /// The number of columns is a multiple of this.
  static constexpr int kColumnStep = 64;

  std::int8_t* values = nullptr;  ///< Aligned to 16 bytes.
  float* scales = nullptr;        ///< A weight's are aligned to 16 bytes too.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ConvRot rotation = ConvRot::none;  ///< What was done before rounding.

  [[nodiscard]] Int8Rows row_range(std::int64_t first, std::int64_t count) const {
    return {.values = values + first * columns,
            .scales = scales + first,
            .rows = count,
            .columns = columns,
            .rotation = rotation};
  }
};

/// Rounds up or down at random, and is right on average. A change of less than half a step, such
/// as a weak adapter's to weights that were already 8-bit, then survives.
struct StochasticRounding {
  bool is_on = false;
  /// Row r draws from seed + r, so a matrix that is done in pieces adds each piece's first row.
  std::uint32_t seed = 0;

  /// In steps, and far enough within a half that the largest value still rounds to 127.
  [[nodiscard]] SPARSP_HOST_DEVICE constexpr float noise(std::uint32_t row,
                                                         std::uint32_t column) const {
    const std::uint32_t level = scramble(scramble(seed + row) + column) >> 21U;
    return (static_cast<float>(level) - 1023.5F) / 2048;
  }

  SPARSP_HOST_DEVICE static constexpr std::uint32_t scramble(std::uint32_t bits) {
    bits = (bits ^ bits >> 16U) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13U) * 0xC2B2AE35U;
    return bits ^ bits >> 16U;
  }
};

/// output = quantise(rotate(gelu?(input))). Serves weights as well as activations.
struct QuantizeRows {
  Matrix input;  ///< fp32 or bf16, in rows aligned to 16 bytes.
  Int8Rows output;
  /// GELU, in its tanh form, is applied from this column on. A multiple of 8.
  int first_gelu_column = INT32_MAX;
  StochasticRounding stochastic{};
  /// If set, the input is multiplied by their SiLU, and the two above do not apply.
  Matrix gates{};
};

/// output = input * weight^T + bias (+ output). The sums are exact integers.
struct Int8Matmul {
  Int8Rows input;
  /// [outputs, inputs], rotated as the input is. The outputs are a multiple of 8.
  Int8Rows weight;
  Matrix output;  ///< fp32 or bf16, in rows aligned to 16 bytes.
  Matrix bias{};  ///< One row, fp32 or bf16, aligned to 16 bytes.
  bool accumulate = false;
};

}  // namespace sparsp::kernels
