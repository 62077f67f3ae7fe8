#pragma once

#include <type_traits>

#include "kernels/cuda/chunk.cuh"
#include "kernels/int8_linear.hpp"

// Where the tiles of an 8-bit product lie in its output, and how their sums get there.

namespace sparsp::kernels::cuda {

/// Tiles run down a band of rows before they move across, so that both operands stay in L2.
template <int Rows, int Columns>
class TileOrder {
 public:
  SPARSP_HOST_DEVICE explicit TileOrder(const Int8Matmul& args)
      : down_((static_cast<int>(args.input.rows) + Rows - 1) / Rows),
        across_((static_cast<int>(args.weight.rows) + Columns - 1) / Columns) {}

  SPARSP_HOST_DEVICE int count() const { return down_ * across_; }

  /// The tile's first column and row.
  __device__ int2 corner(int tile) const {
    constexpr int kBand = 2048 / Rows;
    const int band_start = tile / (kBand * across_) * kBand;
    const int height = min(kBand, down_ - band_start);
    const int within = tile % (kBand * across_);
    return {within / height * Columns, (band_start + within % height) * Rows};
  }

 private:
  int down_;
  int across_;
};

/// Brings into L1 what write_sums will need for a warp's rows and columns, while the products run.
template <int Rows, int Columns>
__device__ void prefetch_scales(const Int8Matmul& args, int warp_row, int warp_column) {
  const auto prefetch = [](const void* at) { asm volatile("prefetch.global.L1 [%0];" ::"l"(at)); };
  const int row = warp_row + threadIdx.x % 32 * Rows / 32;
  const int column = warp_column + threadIdx.x % 32 * Columns / 32;
  if (row < args.input.rows) prefetch(args.input.scales + row);
  if (column >= args.weight.rows) return;
  prefetch(args.weight.scales + column);
  const int bias_bytes = args.bias.type == DType::f32 ? 4 : 2;
  if (args.bias.data != nullptr)
    prefetch(static_cast<const char*>(args.bias.data) + column * bias_bytes);
}

/// Marked as streaming, so that L2 keeps the operands. The compiler also splits some plain stores.
template <typename Element>
__device__ void stream_out(const Chunk<kWide>& chunk, Element* to) {
  uint4 pieces[kWide * sizeof(Element) / 16];
  if constexpr (std::is_same_v<Element, float>) {
    memcpy(pieces, &chunk, sizeof pieces);
  } else {
    __nv_bfloat162 pairs[kWide / 2];
#pragma unroll
    for (int i = 0; i < kWide; i += 2) pairs[i / 2] = __floats2bfloat162_rn(chunk[i], chunk[i + 1]);
    memcpy(pieces, pairs, sizeof pieces);
  }
#pragma unroll
  for (int i = 0; i < sizeof pieces / 16; ++i) __stcs(reinterpret_cast<uint4*>(to) + i, pieces[i]);
}

/// A lane's results: a chunk in each 32 columns of every eighth row.
template <int Rows, int Runs>
struct LaneResults {
  int first_row;
  int first_column;
  Chunk<kWide> chunks[Runs][Rows];

  /// `bias(column)` gives a chunk. Rows and columns past the end take the last one's scales.
  template <typename Bias>
  __device__ void scale(const Int8Matmul& args, const int (&sums)[Rows / 2][4 * Runs][4],
                        Bias bias) {
    float row_scales[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      row_scales[r] =
          args.input.scales[min(first_row + 8 * r, static_cast<int>(args.input.rows) - 1)];
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      const int column = min(first_column + 32 * run, static_cast<int>(args.weight.rows) - kWide);
      const auto scales = load<kWide>(args.weight.scales + column);
      const Chunk<kWide> addends = bias(column);
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
          const auto sum = static_cast<float>(sums[r / 2][4 * run + i / 2][r % 2 * 2 + i % 2]);
          chunks[run][r][i] = fmaf(sum * row_scales[r], scales[i], addends[i]);
        }
      }
    }
  }

  /// Calls visit(chunk, its place in the output).
  template <typename Element, typename Visit>
  __device__ void each(const Matrix& output, Visit visit) {
    const int rows_left = static_cast<int>(output.rows) - first_row;
    const int columns_left = static_cast<int>(output.columns) - first_column;
    Element* row = static_cast<Element*>(output.data) + first_row * output.stride + first_column;
#pragma unroll
    for (int r = 0; r < Rows; ++r, row += 8 * output.stride) {
#pragma unroll
      for (int run = 0; run < Runs; ++run) {
        if (8 * r < rows_left && 32 * run < columns_left) visit(chunks[run][r], row + 32 * run);
      }
    }
  }

  template <typename Element>
  __device__ void write(const Int8Matmul& args) {
    if (args.accumulate) {
      each<Element>(args.output, [](Chunk<kWide>& chunk, const Element* place) {
        const auto before = load<kWide>(place);
#pragma unroll
        for (int i = 0; i < kWide; ++i) chunk[i] += before[i];
      });
    }
    each<Element>(args.output,
                  [](const Chunk<kWide>& chunk, Element* place) { stream_out(chunk, place); });
  }
};

/// Scales and stores a warp's strips of 16 rows. The weight's rows must have been dealt so that a
/// lane's sums are of 8 consecutive channels in each 32, which it then stores at once. All loads
/// come first, because each would wait behind the stores before it.
template <int Strips, int Groups>
__device__ void write_sums(const Int8Matmul& args, int warp_row, int warp_column,
                           const int (&sums)[Strips][Groups][4]) {
  LaneResults<2 * Strips, Groups / 4> results;
  results.first_row = warp_row + threadIdx.x % 32 / 4;
  results.first_column = warp_column + threadIdx.x % 4 * kWide;
  const Matrix& bias = args.bias;
  if (bias.data == nullptr) {
    results.scale(args, sums, [](int) { return Chunk<kWide>{}; });
  } else if (bias.type == DType::f32) {
    results.scale(args, sums,
                  [&](int column) { return load<kWide>(bias.data, DType::f32, column); });
  } else {
    results.scale(args, sums,
                  [&](int column) { return load<kWide>(bias.data, DType::bf16, column); });
  }
  if (args.output.type == DType::f32) {
    results.template write<float>(args);
  } else {
    results.template write<__nv_bfloat16>(args);
  }
}

}  // namespace sparsp::kernels::cuda
