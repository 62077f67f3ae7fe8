#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/tiles.hpp"

// What the kernels that pack tiles do to a chunk of one head's query or key.

namespace sparsp::kernels::cuda {

/// A head's chunks lie in neighbouring lanes, which all take part or all do not.
__device__ inline void normalize_head(Chunk<kWide>& chunk, const HeadNorm& norm, int head_size,
                                      int channel) {
  const int lanes = head_size / kWide;
  const unsigned members = ((1U << lanes) - 1) << (threadIdx.x % 32 & ~(lanes - 1));
  const auto mean = [&](auto term) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kWide; ++i) sum += term(chunk[i]);
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(members, sum, distance);
    return sum / static_cast<float>(head_size);
  };
  const float centre = norm.bias != nullptr ? mean([](float x) { return x; }) : 0;
  const float scale =
      rsqrtf(mean([=](float x) { return (x - centre) * (x - centre); }) + norm.epsilon);
  const auto weights = load<kWide>(norm.weight + channel);
  const auto bias = norm.bias != nullptr ? load<kWide>(norm.bias + channel) : Chunk<kWide>{};
#pragma unroll
  for (int i = 0; i < kWide; ++i) chunk[i] = (chunk[i] - centre) * scale * weights[i] + bias[i];
}

/// `turns` holds a cosine and a sine for each pair of channels.
__device__ inline void rope(Chunk<kWide>& chunk, const float* turns) {
  const auto turn = load<kWide>(turns);
#pragma unroll
  for (int i = 0; i < kWide; i += 2) {
    const float even = chunk[i];
    chunk[i] = even * turn[i] - chunk[i + 1] * turn[i + 1];
    chunk[i + 1] = even * turn[i + 1] + chunk[i + 1] * turn[i];
  }
}

}  // namespace sparsp::kernels::cuda
