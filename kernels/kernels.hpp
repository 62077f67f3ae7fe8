#pragma once

#include <cstdint>
#include <variant>

#include "kernels/block_selection.hpp"
#include "kernels/encodings.hpp"
#include "kernels/guard.hpp"
#include "kernels/int8_linear.hpp"
#include "kernels/int8_tiles.hpp"
#include "kernels/matrix.hpp"
#include "kernels/pictures.hpp"
#include "kernels/tiles.hpp"

namespace sparsp::kernels {

/// output = gelu?(scale * input * weight^T + bias) (+ output). Sums are fp32.
struct Matmul {
  Matrix input;
  Matrix weight;  ///< [outputs, inputs], of the input's type.
  Matrix output;  ///< Of the input's type, or fp32.
  Matrix bias{};  ///< One row, of the output's type.
  float scale = 1;
  bool gelu = false;  ///< The tanh form. Not together with `accumulate`.
  bool accumulate = false;
  bool weight_is_transposed = false;  ///< The weight is [inputs, outputs].
  /// Repeats the product, with each operand moved on by its own number of columns. Needs no bias.
  int repeats = 1;
};

/// The largest group that a GPU can unpack.
constexpr int kLargestRotationGroup = 256;

/// Restores quantised weights, times `scale`. On a GPU a row must be a multiple of 8 in length.
struct Unpack {
  const void* blocks = nullptr;
  Encoding encoding = Encoding::e4m3;
  float scale = 1;
  Matrix output;  ///< Contiguous.
  /// If set, a further factor for each row. Like rotation, only for blocks of one value.
  const float* row_scales = nullptr;
  /// ConvRot: each group of this many columns, a power of 4, is multiplied by a Hadamard matrix
  /// that is its own inverse. That is a Kronecker power of the 4x4 matrix of ones with -1 on the
  /// anti-diagonal, over the square root of its size.
  int rotation_group = 1;
};

/// Merges an adapter into a weight, which becomes
///   weight + strength * (gain * (weight + scale * product) - weight).
/// The product is `delta` alone, or `outer` times `delta`: entry by entry as in LoHa, or the
/// Kronecker product as in LoKr. The matrices share one type, fp32 or bf16.
struct MergeDelta {
  struct FactorRows {
    int outer;
    int delta;
  };

  Matrix weight;
  Matrix delta;
  Matrix outer{};
  bool is_kronecker = false;
  /// The row of the Kronecker product at which the weight starts. Row 0 follows the last.
  int first_row = 0;
  float scale = 1;
  float strength = 1;
  /// DoRA's, of which at most one is set. The gain is otherwise 1.
  const float* row_gains = nullptr;
  const float* column_gains = nullptr;

  [[nodiscard]] SPARSP_HOST_DEVICE FactorRows factor_rows(int row) const {
    if (!is_kronecker) return {row, row};
    const int block = static_cast<int>(delta.rows);
    return {(first_row + row) / block % static_cast<int>(outer.rows), (first_row + row) % block};
  }
  [[nodiscard]] SPARSP_HOST_DEVICE float merged(float value, float product, float gain) const {
    return value + strength * ((gain - 1) * value + gain * scale * product);
  }
};

/// Per row: input += gate * update, then output = silu?(norm(input) * weight + bias).
/// The vectors are fp32, and the matrices share one type.
struct Normalize {
  Matrix input;
  Matrix output;
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool subtract_mean = false;  ///< LayerNorm; otherwise RMS norm.
  bool silu = false;
  Matrix update{};
  const float* gate = nullptr;
  /// If set, [row]: its set. The three vectors of each lie `set_stride` values further on.
  const std::uint8_t* sets = nullptr;
  std::int64_t set_stride = 0;

  [[nodiscard]] SPARSP_HOST_DEVICE std::int64_t offset_for(std::int64_t row) const {
    return sets != nullptr ? sets[row] * set_stride : 0;
  }
};

/// Writes `output` in place of `norm.output`, with no rounding in between.
struct NormalizeInt8 {
  Normalize norm;
  Int8Rows output;
};

/// Lets a card time its variants of the 8-bit kernels, which it otherwise does at their first use.
/// That waits for the whole card, so it must not happen while transfers are in flight.
struct TuneInt8 {
  Int8TileFormat format;
};

enum class Operation : std::uint8_t {
  copy,
  silu,
  tanh_gelu,
  exact_gelu,
  quick_gelu,
  add,
  multiply
};

constexpr float kQuickGeluSlope = 1.702F;  ///< x * sigmoid(slope * x)

/// Each operand has its own type. A `second` of one row serves every row.
struct Elementwise {
  Operation operation = Operation::copy;
  Matrix first;
  Matrix second{};
  Matrix output;
};

/// Softmax over each row of fp32 logits.
struct Softmax {
  Matrix logits;
  Matrix output;
  /// If set, logit (i, j) gains `distance_bias[j - i]`: it points into the middle of its table.
  const float* distance_bias = nullptr;
};

/// If the input holds a NaN or an infinity, lowers `*earliest` to `place`.
struct FlagNonFinite {
  Matrix input;
  std::int32_t* earliest = nullptr;
  std::int32_t place = 0;
};

/// Maps the first three columns from -1..1 to packed 8-bit RGB.
struct ToRgb {
  Matrix input;
  std::uint8_t* rgb = nullptr;
};

using Op =
    std::variant<Matmul, Convolution, Normalize, Elementwise, Softmax, FlagNonFinite, Unpack,
                 MergeDelta, Resample, MeasureGroups, ToRgb, PackTiles, SparseAttention, MergeTiles,
                 AverageRows, ProbeKeys, MeasureKeptMass, SelectBlocks, MeasureTiles,
                 MeasureCovariance, ArrangeSummaries, EstimateMass, AttendSummaries, ReadQueries,
                 FindBudgets, SumSamples, ChooseBudgets, QuantizeRows, NormalizeInt8, Int8Matmul,
                 PackInt8Tiles, ConvertInt8Tiles, TuneInt8>;

/// The operations that models are written against. Calls run in order, and may return early:
/// the owning device says when they have finished. One thread uses an instance at a time.
class Kernels {
 public:
  Kernels() = default;
  Kernels(const Kernels&) = delete;
  Kernels& operator=(const Kernels&) = delete;
  virtual ~Kernels() = default;

  virtual void launch(const Op& op) = 0;

  void matmul(const Matmul& args) { launch(args); }
  void convolve(const Convolution& args) { launch(args); }
  void normalize(const Normalize& args) { launch(args); }
  void elementwise(const Elementwise& args) { launch(args); }
  void softmax(const Softmax& args) { launch(args); }
  void flag_non_finite(const FlagNonFinite& args) { launch(args); }
  void unpack(const Unpack& args) { launch(args); }
  void merge_delta(const MergeDelta& args) { launch(args); }
  void resample(const Resample& args) { launch(args); }
  void measure_groups(const MeasureGroups& args) { launch(args); }
  void to_rgb(const ToRgb& args) { launch(args); }
  void pack_tiles(const PackTiles& args) { launch(args); }
  void attend(const SparseAttention& args) { launch(args); }
  void merge_tiles(const MergeTiles& args) { launch(args); }
  void average_rows(const AverageRows& args) { launch(args); }
  void probe_keys(const ProbeKeys& args) { launch(args); }
  void select_blocks(const SelectBlocks& args) { launch(args); }
};

}  // namespace sparsp::kernels
