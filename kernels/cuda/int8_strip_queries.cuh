#pragma once

#include "kernels/cuda/int8_strip.cuh"
#include "kernels/cuda/online_softmax.cuh"

namespace sparsp::kernels::cuda {

/// The first half of 8-bit attention: from a block of keys to its weights. It keeps nothing from
/// one block to the next.
template <int HeadSize, int BlockSize>
class StripQueries {
 public:
  static constexpr int kKeyRuns = BlockSize / 64;
  static constexpr int kChannelRuns = HeadSize / 64;
  using Products = StripProducts<BlockSize>;

  /// A key's base-2 logit is product * unit + mean_logit.
  struct KeyTerms {
    float unit[2][kKeyRuns];
    float mean_logit[2];
  };

  /// A key's weight is exp2(product * unit + offset), which is at most kLargestWeight.
  struct Exponents {
    float unit[2][kKeyRuns];
    float offset[2][kKeyRuns];
    float2 largest_logits;
  };

  __device__ StripQueries(const char* tile, int strip) {
#pragma unroll
    for (int i = 0; i < HeadSize / 32; ++i)
      fragments_[i] = reinterpret_cast<const uint4*>(tile)[strip * HeadSize + 32 * i + lane_id()];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales_[half] = scale_at(tile, format().scale(TileRole::query, row_of(strip, half), 0)) *
                      OnlineSoftmax<HeadSize>::kScale;
    }
  }

  __device__ const uint4* fragments() const { return fragments_; }

  __device__ KeyTerms key_terms(const char* keys) const {
    const int2 with_mean = multiply_mean(keys);
    KeyTerms terms;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto unit = [&](int offset) { return scales_[half] * scale_at(keys, offset); };
#pragma unroll
      for (int run = 0; run < kKeyRuns; ++run)
        terms.unit[half][run] = unit(format().scale(TileRole::key, first_of_run(run), 0));
      // Never fused with a later sum, or variants could differ in the last bit.
      terms.mean_logit[half] = __fmul_rn(static_cast<float>(half == 0 ? with_mean.x : with_mean.y),
                                         unit(format().key_mean_scale()));
    }
    return terms;
  }

  /// Adds to fresh products. The strips of a warp share each fragment of keys that it loads.
  template <int Strips>
  __device__ static void multiply_keys(const StripQueries (&strips)[Strips], const char* keys,
                                       Products (&products)[Strips]) {
#pragma unroll
    for (int run = 0; run < kChannelRuns; ++run) {
#pragma unroll
      for (int g = 0; g < BlockSize / 8; ++g) {
        const uint4 right = load_right(keys, g * kChannelRuns + run);
#pragma unroll
        for (int s = 0; s < Strips; ++s)
          products[s].groups[g].template add<true>(&strips[s].fragments_[2 * run], right);
      }
    }
  }

  __device__ static bool has_tail(KeyBlock block) {
    return block.length != BlockSize || block.last_key_copies != 1;
  }

  /// Hides the keys past the block's length, and weights the last real one.
  __device__ static void mask_tail(const KeyTerms& terms, KeyBlock block, Products& products) {
    const float bonus = __log2f(static_cast<float>(block.last_key_copies));
#pragma unroll
    for (int run = 0; run < kKeyRuns; ++run) {
      const int last = block.length - 1 - first_of_run(run);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float steps = __fdividef(bonus, terms.unit[half][run]);
#pragma unroll
        for (int key = 0; key < 16; ++key) {
          int& bits = products.groups[8 * run + key / 2].bits[2 * half + key % 2];
          const float added = key < last ? 0 : key == last ? steps : -INFINITY;
          bits = __float_as_int(__int_as_float(bits) + added);
        }
      }
    }
  }

  /// Weights are relative to the row's largest in this block, so that they fill their 8 bits.
  __device__ static Exponents find_exponents(const KeyTerms& terms, const Products& products) {
    constexpr float kLog2LargestWeight = 7.99435343685886F;
    Exponents exponents;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float largest = -INFINITY;
#pragma unroll
      for (int run = 0; run < kKeyRuns; ++run) {
        // As integers these floats keep their order, and some cards compare three at once.
        const BiasedSums* groups = &products.groups[8 * run];
        int bits = max(groups[0].bits[2 * half], groups[0].bits[2 * half + 1]);
#pragma unroll
        for (int g = 1; g < 8; ++g)
          bits = __vimax3_s32(bits, groups[g].bits[2 * half], groups[g].bits[2 * half + 1]);
        exponents.unit[half][run] = terms.unit[half][run];
        largest =
            fmaxf(largest, __fmul_ru(__int_as_float(bits) - kIntegerBias, terms.unit[half][run]));
      }
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, 2));
      // Each rounding goes the way that keeps a weight within its byte.
      const float offset = __fsub_rd(kLog2LargestWeight, largest);
#pragma unroll
      for (int run = 0; run < kKeyRuns; ++run)
        exponents.offset[half][run] = __fmaf_rd(-kIntegerBias, terms.unit[half][run], offset);
      (half == 0 ? exponents.largest_logits.x : exponents.largest_logits.y) =
          terms.mean_logit[half] + largest;
    }
    return exponents;
  }

  __device__ static StripWeights<BlockSize> exponentiate(const Exponents& exponents,
                                                         const Products& products) {
    const auto word = [&](int first_group, int half) {
      const auto weight = [&](int key) {
        return exp2_fast(fmaf(products.groups[first_group + key / 2][2 * half + key % 2],
                              exponents.unit[half][first_group / 8],
                              exponents.offset[half][first_group / 8]));
      };
      return round_to_unsigned_bytes(weight(0), weight(1), weight(2), weight(3));
    };
    StripWeights<BlockSize> weights{{}, exponents.largest_logits};
#pragma unroll
    for (int g = 0; g < BlockSize / 8; g += 4)
      weights.fragments[g / 4] = {word(g, 0), word(g, 1), word(g + 2, 0), word(g + 2, 1)};
    return weights;
  }

 private:
  __device__ static constexpr Int8TileFormat format() { return {BlockSize, HeadSize}; }

  __device__ static float scale_at(const char* tile, int offset) {
    return *reinterpret_cast<const float*>(tile + offset);
  }

  /// The products of both rows with the block's mean key. They stay off the tensor cores, which
  /// are a GeForce's limit.
  __device__ int2 multiply_mean(const char* keys) const {
    int2 sums = {0, 0};
    const auto add = [](int& sum, int left, int right) { sum = __dp4a(left, right, sum); };
#pragma unroll
    for (int run = 0; run < kChannelRuns; ++run) {
      const uint4 mean =
          load_matrices(shared_address(keys) + format().key_mean(64 * run + lane_id() / 8 * 16));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint4& rows = fragments_[2 * run + i];
        add(sums.x, rows.z, i == 0 ? mean.y : mean.w);
        add(sums.x, rows.x, i == 0 ? mean.x : mean.z);
        add(sums.y, rows.w, i == 0 ? mean.y : mean.w);
        add(sums.y, rows.y, i == 0 ? mean.x : mean.z);
      }
    }
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      sums.x += __shfl_xor_sync(kWholeWarp, sums.x, distance);
      sums.y += __shfl_xor_sync(kWholeWarp, sums.y, distance);
    }
    return sums;
  }

  uint4 fragments_[HeadSize / 32];
  float scales_[2];
};

}  // namespace sparsp::kernels::cuda
