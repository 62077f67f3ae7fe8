#pragma once

#include <cuda_bf16.h>

namespace sparsp::kernels::cuda {

__device__ inline unsigned packed_pair(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<const unsigned*>(&pair);
}

/// sums[16, 8] += left[16, 16] * right[16, 8], from pairs of bf16.
__device__ inline void multiply_pairs(float (&sums)[4], const uint4& left, unsigned right_low,
                                      unsigned right_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right_low), "r"(right_high));
}

/// A warp's 16 rows of a tensor-core accumulator. In each group of 8 columns a thread holds columns
/// 2 * (lane % 4) and the next, of row lane / 4 (elements 0, 1) and of that row + 8 (elements 2,
/// 3).
template <int Columns>
struct Accumulator {
  static constexpr int kGroups = Columns / 8;
  float groups[kGroups][4];

  __device__ void clear() {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
#pragma unroll
      for (int i = 0; i < 4; ++i) groups[g][i] = 0;
    }
  }

  __device__ void scale_rows(const float (&factors)[2]) {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
#pragma unroll
      for (int i = 0; i < 4; ++i) groups[g][i] *= factors[i / 2];
    }
  }

  /// The thread's two values in `group` of its upper (0) or lower (1) row, as packed bf16.
  __device__ unsigned packed(int group, int half) const {
    return packed_pair(groups[group][2 * half], groups[group][2 * half + 1]);
  }
};

/// Adds the product of two 16x16 squares to columns 16 * across and on.
template <int Columns>
__device__ inline void multiply(Accumulator<Columns>& sums, int across, const unsigned (&a)[4],
                                const unsigned (&b)[4]) {
#pragma unroll
  for (int i = 0; i < 2; ++i)
    multiply_pairs(sums.groups[2 * across + i], {a[0], a[1], a[2], a[3]}, b[2 * i], b[2 * i + 1]);
}

}  // namespace sparsp::kernels::cuda
