#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/tiles.hpp"

namespace sparsp::kernels::cuda {

/// Walks the key blocks of the thread block's task, as KeyCursor does. The lanes of a warp look up
/// 32 at once, so that a step costs two shuffles instead of a chain of loads.
class KeyQueue {
 public:
  /// A block of length 0 marks the end. The whole warp must call.
  __device__ KeyBlock next(const SparseAttention& args) {
    if (taken_ % 32 == 0) mine_ = look_up(args, taken_ + threadIdx.x % 32);
    const int tile = __shfl_sync(kWholeWarp, mine_.x, taken_);
    const int lengths = __shfl_sync(kWholeWarp, mine_.y, taken_);
    ++taken_;
    return {tile, static_cast<std::int16_t>(lengths), static_cast<std::int16_t>(lengths >> 16)};
  }

 private:
  /// The bits of the task's block number `ordinal`.
  __device__ static int2 look_up(const SparseAttention& args, int ordinal) {
    const AttentionTask& task = args.tasks[blockIdx.x];
    const std::uint64_t* mask = args.mask + std::int64_t{task.mask_row} * args.row_words;
    const std::uint64_t* filter = args.filters + std::int64_t{task.filter_row} * args.row_words;
    std::uint64_t bits = 0;
    int block = -1;
    int rank = 0;
#pragma unroll 2
    for (int word = 0; word < args.row_words; ++word) {
      const std::uint64_t kept = __ldg(mask + word) & __ldg(filter + word);
      if (ordinal >= 0) {
        bits = kept;
        block = 64 * word;
        rank = ordinal;
      }
      ordinal -= __popcll(kept);
    }
    if (ordinal >= 0) return {0, 0};
#pragma unroll 1
    for (int width = 32; width > 0; width /= 2) {
      const int below = __popc(static_cast<unsigned>(bits) << (32 - width));
      if (rank < below) continue;
      rank -= below;
      block += width;
      bits >>= width;
    }
    return __ldg(reinterpret_cast<const int2*>(args.keys) + task.head * args.key_blocks + block);
  }

  int taken_ = 0;
  int2 mine_;
};

}  // namespace sparsp::kernels::cuda
