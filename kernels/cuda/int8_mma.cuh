#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/chunk.cuh"

// The instructions that the 8-bit products are made of.

namespace sparsp::kernels::cuda {

/// What one thread block may have on a GeForce.
constexpr int kSharedBytesLimit = 99 * 1024;

__device__ inline int lane_id() { return threadIdx.x % 32; }

/// Four matrices of 8 rows of 16 bytes. Each lane names one row.
__device__ inline uint4 load_matrices(unsigned address) {
  uint4 to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
               : "r"(address));
  return to;
}

/// sums[16, 8] += left[16, 32] * right[32, 8]. The right operand is signed. A lane holds two
/// neighbouring sums of row lane / 4, and then the two of that row + 8.
template <bool IsLeftSigned = true>
__device__ inline void multiply_bytes(int (&sums)[4], const uint4& left, unsigned right_low,
                                      unsigned right_high) {
#define SPARSP_MMA(LEFT)                                                        \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." LEFT                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right_low), "r"(right_high))
  if constexpr (IsLeftSigned) {
    SPARSP_MMA("s8");
  } else {
    SPARSP_MMA("u8");
  }
#undef SPARSP_MMA
}

/// Starts a copy of 16 bytes to shared memory. Predicated, because a branch would keep the compiler
/// from mixing it with the arithmetic.
__device__ inline void fetch_piece(unsigned to, const void* from, bool is_wanted) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0;"
      "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(to),
      "l"(from), "r"(static_cast<int>(is_wanted)));
}

__device__ inline void commit_fetches() { asm volatile("cp.async.commit_group;"); }

/// Waits for the whole thread block's copies, but for the latest `Pending` groups.
template <int Pending = 0>
__device__ inline void await_fetches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  __syncthreads();
}

}  // namespace sparsp::kernels::cuda
