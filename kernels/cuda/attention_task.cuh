#pragma once

#include <cstdint>

#include "kernels/tiles.hpp"

// What every attention kernel needs to follow an AttentionTask.

namespace sparsp::kernels::cuda {

constexpr float kLog2E = 1.4426950408889634F;
/// The running maximum before any key. Finite, so that subtracting it from itself gives no NaN.
constexpr float kNoLogit = -1e30F;

/// Walks the key blocks of a task in order.
class KeyCursor {
 public:
  __device__ KeyCursor(const SparseAttention& args, const AttentionTask& task)
      : mask_(task.mask_row * args.row_words * 2),
        filter_(task.filter_row * args.row_words * 2),
        keys_(task.head * args.key_blocks) {}

  /// A block of length 0 marks the end.
  __device__ KeyBlock next(const SparseAttention& args) {
    while (bits_ == 0) {
      if (++word_ >= args.row_words * 2) return {};
      bits_ = __ldg(reinterpret_cast<const unsigned*>(args.mask) + mask_ + word_) &
              __ldg(reinterpret_cast<const unsigned*>(args.filters) + filter_ + word_);
    }
    const int block = word_ * 32 + __ffs(static_cast<int>(bits_)) - 1;
    bits_ &= bits_ - 1;
    return args.keys[keys_ + block];
  }

 private:
  int mask_;
  int filter_;
  int keys_;
  int word_ = -1;
  unsigned bits_ = 0;
};

template <typename Element>
struct ResultRows {
  Element* data;
  std::int64_t stride;
};

template <typename Element>
__device__ inline ResultRows<Element> result_rows(const SparseAttention& args,
                                                  const AttentionTask& task) {
  const TileArray& tiles = args.tiles;
  if (task.result_tile >= 0) {
    const std::int64_t first_row = std::int64_t{task.result_tile} * tiles.block_size;
    return {static_cast<Element*>(tiles.data) + first_row * tiles.head_size, tiles.head_size};
  }
  const std::int64_t first_row = std::int64_t{task.output_block} * tiles.block_size;
  return {static_cast<Element*>(args.output.data) + first_row * args.output.stride +
              task.head * tiles.head_size,
          args.output.stride};
}

}  // namespace sparsp::kernels::cuda
