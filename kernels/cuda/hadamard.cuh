#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/hadamard.hpp"

namespace sparsp::kernels::cuda {

template <int HeadSize>
__device__ void flip_signs(Chunk<kWide>& values) {
  const unsigned signs = hadamard_signs(threadIdx.x % (HeadSize / kWide));
#pragma unroll
  for (int i = 0; i < kWide; ++i) values[i] = (signs >> i & 1U) != 0 ? -values[i] : values[i];
}

/// Sylvester's matrix, for a row whose chunks lie in neighbouring lanes.
template <int HeadSize>
__device__ void hadamard_transform(Chunk<kWide>& values) {
  constexpr int kTeam = HeadSize / kWide;
#pragma unroll
  for (int distance = 1; distance < kWide; distance *= 2) {
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      if ((i & distance) != 0) continue;
      const float difference = values[i] - values[i + distance];
      values[i] += values[i + distance];
      values[i + distance] = difference;
    }
  }
#pragma unroll
  for (int distance = 1; distance < kTeam; distance *= 2) {
    const float sign = (threadIdx.x & distance) != 0 ? -1 : 1;
#pragma unroll
    for (int i = 0; i < kWide; ++i)
      values[i] = __shfl_xor_sync(kWholeWarp, values[i], distance) + sign * values[i];
  }
}

/// Multiplies a row by a Hadamard matrix with scrambled signs. That keeps dot products, up to a
/// factor of HeadSize, and spreads outlying channels over all, so that one scale suits them.
template <int HeadSize>
__device__ void hadamard_rotate(Chunk<kWide>& values) {
  flip_signs<HeadSize>(values);
  hadamard_transform<HeadSize>(values);
}

/// Of an orthonormal rotation.
template <int HeadSize>
__device__ void undo_hadamard(Chunk<kWide>& values) {
#pragma unroll
  for (float& value : values.values) value *= hadamard_scale(HeadSize);
  hadamard_transform<HeadSize>(values);
  flip_signs<HeadSize>(values);
}

}  // namespace sparsp::kernels::cuda
