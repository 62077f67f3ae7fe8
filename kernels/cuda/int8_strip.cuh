#pragma once

#include "kernels/cuda/int8_mma.cuh"
#include "kernels/cuda/int8_rounding.cuh"
#include "kernels/int8_tiles.hpp"

// 8-bit attention works on strips: 16 queries in one warp. A lane holds two of them, its upper and
// its lower half, and of every run of 64 keys or channels 16 consecutive ones.

namespace sparsp::kernels::cuda {

constexpr int kFragmentBytes = 512;

__device__ inline int row_of(int strip, int half) { return 16 * strip + 8 * half + lane_id() / 4; }
__device__ inline int first_of_run(int run) { return 64 * run + lane_id() % 4 * 16; }

/// 8 keys or channels, over a depth of 64, from a tile in shared memory.
__device__ inline uint4 load_right(const char* tile, int fragment) {
  return load_matrices(shared_address(tile) + fragment * kFragmentBytes + lane_id() * 16);
}

/// Not constexpr: when short of registers, ptxas 13.0 replaces a literal addend of mma with zero.
static __constant__ int4 first_sums = {kIntegerBiasBits, kIntegerBiasBits, kIntegerBiasBits,
                                       kIntegerBiasBits};

/// A group of 8 columns. Its sums start at kIntegerBiasBits, so that they can be read as floats
/// with no conversion.
struct BiasedSums {
  int bits[4] = {first_sums.x, first_sums.y, first_sums.z, first_sums.w};

  __device__ float operator[](int index) const { return __int_as_float(bits[index]); }

  /// Adds a product over a depth of 64.
  template <bool IsLeftSigned>
  __device__ void add(const uint4* left, const uint4& right) {
    multiply_bytes<IsLeftSigned>(bits, left[0], right.x, right.y);
    multiply_bytes<IsLeftSigned>(bits, left[1], right.z, right.w);
  }
};

template <int Columns>
struct StripProducts {
  BiasedSums groups[Columns / 8];
};

/// One block's softmax weights in 8 bits, and the logits that kLargestWeight stands for.
template <int BlockSize>
struct StripWeights {
  uint4 fragments[BlockSize / 32];
  float2 largest_logits;
};

}  // namespace sparsp::kernels::cuda
