#pragma once

#include "kernels/cuda/online_softmax.cuh"

namespace sparsp::kernels::cuda {

/// Rows of bf16 in shared memory. A row's 16-byte pieces are permuted by its number, so that the
/// same piece of eight rows falls into different banks.
template <int HeadSize>
struct SharedRows {
  static constexpr int kPieces = HeadSize / 8;
  static constexpr unsigned kRowBytes = HeadSize * sizeof(__nv_bfloat16);

  unsigned base;

  __device__ unsigned address(int row, int piece) const {
    return base + row * kRowBytes + ((piece ^ (kPieces < 8 ? row >> 1 & 3 : row & 7)) << 4);
  }
};

/// Finishes a warp's 16 rows of a task, from `first_row` on. They pass through the same rows of
/// `staging`, so that global memory sees whole lines.
template <int HeadSize>
__device__ inline void write_strip(const SparseAttention& args, const AttentionTask& task,
                                   int first_row, const OnlineSoftmax<HeadSize>& softmax,
                                   Accumulator<HeadSize>& result, SharedRows<HeadSize> staging) {
  constexpr int kPieces = SharedRows<HeadSize>::kPieces;
  const int lane = threadIdx.x % 32;
  float* log_sums = args.tiles.log_sums + std::int64_t{task.result_tile} * args.tiles.block_size;
  softmax.finish(result, task.result_tile >= 0 ? log_sums + first_row : nullptr);
#pragma unroll
  for (int i = 0; i < 2 * kPieces; ++i) {
    const unsigned to = staging.address(first_row + lane / 4 + 8 * (i % 2), i / 2);
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(to + lane % 4 * 4),
                 "r"(result.packed(i / 2, i % 2))
                 : "memory");
  }
  __syncwarp();
  const auto output = result_rows<__nv_bfloat16>(args, task);
  const int piece = lane % kPieces;
  uint4 bits[kPieces / 2];
  const auto row_of = [&](int i) { return first_row + i * (32 / kPieces) + lane / kPieces; };
#pragma unroll
  for (int i = 0; i < kPieces / 2; ++i) {
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bits[i].x), "=r"(bits[i].y), "=r"(bits[i].z), "=r"(bits[i].w)
                 : "r"(staging.address(row_of(i), piece))
                 : "memory");
  }
#pragma unroll
  for (int i = 0; i < kPieces / 2; ++i) {
    *reinterpret_cast<uint4*>(output.data + row_of(i) * output.stride + piece * 8) = bits[i];
  }
}

}  // namespace sparsp::kernels::cuda
