#pragma once

#include <cuda_bf16.h>

#include <cmath>

#include "kernels/cuda/accumulator.cuh"
#include "kernels/cuda/attention_task.cuh"
#include "kernels/cuda/chunk.cuh"

namespace sparsp::kernels::cuda {

__device__ inline float exp2_fast(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// The running softmax of a warp's 16 rows.
template <int HeadSize>
class OnlineSoftmax {
 public:
  static_assert(HeadSize == 64 || HeadSize == 128);
  /// Takes a dot product to a base-2 logit.
  static constexpr float kScale = kLog2E * (HeadSize == 64 ? 0.125F : 0.08838834764831845F);

  /// Goes on from the partial result whose 16 rows start at `first_row` of the tile array.
  __device__ void resume(const TileArray& tiles, std::int64_t first_row,
                         Accumulator<HeadSize>& result) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::int64_t row = first_row + lane / 4 + 8 * half;
      reference_[half] = fmaxf(tiles.log_sums[row], kNoLogit);
      total_[half] = reference_[half] > kNoLogit ? 0.25F : 0;  // four threads share a row's total
      const auto* pairs = static_cast<const __nv_bfloat162*>(tiles.data) + row * (HeadSize / 2);
#pragma unroll
      for (int g = 0; g < HeadSize / 8; ++g) {
        const float2 pair = __bfloat1622float2(pairs[4 * g + lane % 4]);
        result.groups[g][2 * half] = pair.x;
        result.groups[g][2 * half + 1] = pair.y;
      }
    }
  }

  /// Hides the products of keys from `length` on, and weights the last real key.
  template <int Keys>
  __device__ static void mask_tail(Accumulator<Keys>& products, int length, int last_key_copies) {
    const float bonus = __log2f(static_cast<float>(last_key_copies)) / kScale;
    const int last = length - 1 - 2 * static_cast<int>(threadIdx.x % 4);
#pragma unroll
    for (int g = 0; g < Keys / 8; ++g) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int key = 8 * g + i % 2;
        if (key == last) products.groups[g][i] += bonus;
        if (key > last) products.groups[g][i] = -INFINITY;
      }
    }
  }

  /// Turns products into weights. Returns whether the result so far must be scaled by `rescale`.
  ///
  /// Any reference near the maximum gives the same quotient, so it moves only when a weight would
  /// pass 2^8. After the first few keys that is rare, which spares most of the rescaling.
  template <int Keys>
  __device__ bool weigh(Accumulator<Keys>& products, float (&rescale)[2]) {
    float largest[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = -INFINITY;
#pragma unroll
      for (int g = 0; g < Keys / 8; ++g) {
        largest[half] = fmaxf(
            largest[half], fmaxf(products.groups[g][2 * half], products.groups[g][2 * half + 1]));
      }
      largest[half] *= kScale;
    }
    const bool moved = __any_sync(
        kWholeWarp, fmaxf(largest[0] - reference_[0], largest[1] - reference_[1]) > 8.0F);
    if (moved) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float row = fmaxf(largest[half], reference_[half]);
        row = fmaxf(row, __shfl_xor_sync(kWholeWarp, row, 1));
        row = fmaxf(row, __shfl_xor_sync(kWholeWarp, row, 2));
        rescale[half] = exp2_fast(reference_[half] - row);
        reference_[half] = row;
        total_[half] *= rescale[half];
      }
    }
#pragma unroll
    for (int g = 0; g < Keys / 8; ++g) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        products.groups[g][i] = exp2_fast(products.groups[g][i] * kScale - reference_[i / 2]);
        total_[i / 2] += products.groups[g][i];
      }
    }
    return moved;
  }

  /// Divides the result by the weights' sum, and writes 16 log-sum-exps if `log_sums` is set.
  __device__ void finish(Accumulator<HeadSize>& result, float* log_sums) const {
    const int lane = threadIdx.x % 32;
    float inverse[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = total_[half] + __shfl_xor_sync(kWholeWarp, total_[half], 1);
      total += __shfl_xor_sync(kWholeWarp, total, 2);
      inverse[half] = total == 0 ? 0 : __frcp_rn(total);
      if (log_sums != nullptr && lane % 4 == 0) {
        log_sums[lane / 4 + 8 * half] = reference_[half] + __log2f(total);
      }
    }
    result.scale_rows(inverse);
  }

 private:
  float reference_[2] = {kNoLogit, kNoLogit};
  float total_[2] = {0, 0};
};

}  // namespace sparsp::kernels::cuda
