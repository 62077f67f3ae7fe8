#pragma once

#include "kernels/cuda/chunk.cuh"
#include "kernels/int8_step.hpp"

// Conversions between integers and floats that stay off the special-function unit, which has an
// eighth of the FP32 rate and is busy with the softmax.

namespace sparsp::kernels::cuda {

/// Adding an integer below 2^22 to this float's bits adds it to the float, and the reverse.
constexpr float kIntegerBias = 12582912;
constexpr int kIntegerBiasBits = 0x4B400000;

/// Rounds four values within -128..255 to nearest, ties to even, and packs their low bytes.
__device__ inline unsigned round_to_bytes(float a, float b, float c, float d) {
  const auto bits = [](float value) { return __float_as_uint(value + kIntegerBias); };
  return __byte_perm(__byte_perm(bits(a), bits(b), 0x40), __byte_perm(bits(c), bits(d), 0x40),
                     0x5410);
}

/// The same for values within 0..255, which from sm_86 on takes two instructions for seven.
__device__ inline unsigned round_to_unsigned_bytes(float a, float b, float c, float d) {
#if __CUDA_ARCH__ < 860
  return round_to_bytes(a, b, c, d);
#else
  unsigned high;
  unsigned all;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;"
      : "=r"(high)
      : "r"(__float2int_rn(d)), "r"(__float2int_rn(c)));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"
      : "=r"(all)
      : "r"(__float2int_rn(b)), "r"(__float2int_rn(a)), "r"(high));
  return all;
#endif
}

/// Keeps a NaN, which then reaches the result through a scale. An integer would hide it.
struct LargestMagnitude {
  __device__ float operator()(float a, float b) const {
    float largest;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(largest) : "f"(fabsf(a)), "f"(fabsf(b)));
    return largest;
  }
};

__device__ inline float largest_magnitude(const Chunk<kWide>& chunk, float largest = 0) {
#pragma unroll
  for (int i = 0; i < kWide; ++i) largest = LargestMagnitude()(largest, chunk[i]);
  return largest;
}

/// The chunk as signed bytes, in multiples of `step`.
__device__ inline uint2 round_to_steps(const Chunk<kWide>& x, float step) {
  const float inverse = __fdividef(1, step);
  return {round_to_bytes(x[0] * inverse, x[1] * inverse, x[2] * inverse, x[3] * inverse),
          round_to_bytes(x[4] * inverse, x[5] * inverse, x[6] * inverse, x[7] * inverse)};
}

}  // namespace sparsp::kernels::cuda
