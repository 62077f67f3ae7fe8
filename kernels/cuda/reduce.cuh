#pragma once

#include "kernels/cuda/chunk.cuh"

namespace sparsp::kernels::cuda {

constexpr int kLargestTeam = 512;

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines `value` over each team of `team` threads, a power of two. All threads of a warp
/// must call, and for larger teams the whole block.
template <typename Combine>
__device__ float reduce(float value, int team, Combine combine) {
  for (int distance = min(team, 32) / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  if (team <= 32) return value;
  __shared__ float of_warp[kLargestTeam / 32];
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  const float* of_team = of_warp + (threadIdx.x & ~(team - 1)) / 32;
  value = of_team[0];
  for (int warp = 1; warp < team / 32; ++warp) value = combine(value, of_team[warp]);
  return value;
}

}  // namespace sparsp::kernels::cuda
