#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/tiles.hpp"

// What the kernels that pack tiles do to a chunk of one head's query or key.

namespace sparsp::kernels::cuda {

/// A head's chunks lie in neighbouring lanes, which all take part or all do not.
__device__ inline unsigned lanes_of_head(int head_size) {
  const int lanes = head_size / kWide;
  return ((1U << lanes) - 1) << (threadIdx.x % 32 & ~(lanes - 1));
}

__device__ inline void normalize_head(Chunk<kWide>& chunk, const HeadNorm& norm, int head_size,
                                      int channel) {
  const int lanes = head_size / kWide;
  const unsigned members = lanes_of_head(head_size);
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

/// The same for pairs that lie `distance` apart. `turns` are the whole row's.
__device__ inline void rope_halves(Chunk<kWide>& chunk, const float* turns, int head_size,
                                   int channel, int distance) {
  const bool is_first = channel < distance;
  const int partner = (is_first ? channel + distance : channel - distance) / kWide;
  Chunk<kWide> other;
#pragma unroll
  for (int i = 0; i < kWide; ++i)
    other[i] = __shfl_sync(lanes_of_head(head_size), chunk[i], partner, head_size / kWide);
  if (channel >= 2 * distance) return;
  const auto turn = load<2 * kWide>(turns + 2 * (is_first ? channel : channel - distance));
#pragma unroll
  for (int i = 0; i < kWide; ++i)
    chunk[i] = chunk[i] * turn[2 * i] + (is_first ? -other[i] : other[i]) * turn[2 * i + 1];
}

}  // namespace sparsp::kernels::cuda
