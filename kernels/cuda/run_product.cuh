#pragma once

#include <type_traits>

#include "kernels/cuda/accumulator.cuh"
#include "kernels/cuda/int8_mma.cuh"
#include "kernels/cuda/int8_rounding.cuh"
#include "kernels/cuda/reduce.cuh"

// A warp's product of 16 rows with squares of 64 by 64, in int8, bf16 or fp32. A dot product does
// not care about the order of its terms, so inputs and results lie alike in the registers, and the
// squares need no ldmatrix.

namespace sparsp::kernels::cuda {

/// 16 rows of 64 columns. A lane holds 16 consecutive columns of rows lane / 4 and lane / 4 + 8.
struct Run {
  Chunk<16> halves[2];
};

__device__ inline int first_column_of_lane() { return lane_id() % 4 * 16; }

template <typename Element>
constexpr bool kIsInt8 = std::is_same_v<Element, std::int8_t>;

/// The right operand, in the order in which the lanes load it.
template <typename Element>
struct alignas(16) Square {
  static constexpr int kLoads = sizeof(Element);  // of 16 bytes, for a lane's 16 depths
  static constexpr int kInLoad = 16 / kLoads;

  /// Within -127..127 for int8.
  __device__ void set(int column, int depth, float value) {
    const int load = column % 16 / 2 * kLoads + depth % 16 / kInLoad;
    const int lane = (column / 16 * 2 + column % 2) * 4 + depth / 16;
    elements[(load * 32 + lane) * kInLoad + depth % kInLoad] =
        static_cast<Element>(kIsInt8<Element> ? rintf(value) : value);
  }

  __device__ uint4 fragment(int group, int load) const {
    return reinterpret_cast<const uint4*>(elements)[(group * kLoads + load) * 32 + lane_id()];
  }

  Element elements[64 * 64];
};

/// As multiply_bytes(), over a depth of 8. Three products of halves give nearly fp32's precision.
__device__ inline void multiply_floats(float (&sums)[4], const uint4& left, unsigned right_low,
                                       unsigned right_high) {
  const auto part = [](unsigned bits, bool is_rest) {
    const unsigned leading = bits & 0xFFFFE000U;
    return is_rest ? __float_as_uint(__uint_as_float(bits) - __uint_as_float(leading)) : leading;
  };
#pragma unroll
  for (int term = 0; term < 3; ++term) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(part(left.x, term == 0)), "r"(part(left.y, term == 0)), "r"(part(left.z, term == 0)),
          "r"(part(left.w, term == 0)), "r"(part(right_low, term == 1)),
          "r"(part(right_high, term == 1)));
  }
}

/// The left operand: `Runs` runs side by side. In int8 each row has its own step.
template <typename Element, int Runs, bool IsSigned>
class LeftRows {
 public:
  LeftRows() = default;

  __device__ explicit LeftRows(const Run (&runs)[Runs]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      steps_[half] = 1;
      if constexpr (kIsInt8<Element>) {
        float largest = 0;
#pragma unroll
        for (int i = 0; i < 16 * Runs; ++i)
          largest = LargestMagnitude()(largest, runs[i / 16].halves[half][i % 16]);
        largest = reduce(largest, 4, LargestMagnitude());
        steps_[half] = int8_step(largest) * (IsSigned ? 1 : 127.0F / 255);
      }
      const float inverse = __fdividef(1, steps_[half]);
#pragma unroll
      for (int word = 0; word < Runs * kWords; ++word) {
        words_[half][word] =
            pack(runs[word / kWords].halves[half], word % kWords * (16 / kWords), inverse);
      }
    }
  }

  /// Of values that lie within 0..255 already.
  __device__ explicit LeftRows(const Run& run) : steps_{1, 1} {
    static_assert(Runs == 1 && !IsSigned);
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i)
      words_[i / kWords][i % kWords] = pack(run.halves[i / kWords], i % kWords * (16 / kWords), 1);
  }

  /// What the row's products are multiples of.
  __device__ float step(int half) const { return steps_[half]; }

  /// The lane's share of the row's sum, as it was rounded. `original` must not be negative.
  __device__ float rounded_sum(const Run& original, int half) const {
    static_assert(Runs == 1 && !IsSigned);
    if constexpr (kIsInt8<Element>) {
      unsigned sum = 0;
#pragma unroll
      for (const unsigned word : words_[half]) sum = __dp4a(word, 0x01010101U, sum);
      return static_cast<float>(sum) * steps_[half];
    } else {
      float sum = 0;
#pragma unroll
      for (const float value : original.halves[half].values) sum += value;
      return sum;
    }
  }

  /// The product with as many squares, one below the other.
  __device__ Run times(const Square<Element>* squares) const {
    Run product;
    // A product takes long to arrive, so those of several groups take turns.
    constexpr int kAtOnce = 4;
#pragma unroll
    for (int first = 0; first < 8; first += kAtOnce) {
      Sum sums[kAtOnce][4] = {};
#pragma unroll
      for (int load = 0; load < Runs * kLoads; ++load) {
        uint4 right[kAtOnce];
#pragma unroll
        for (int g = 0; g < kAtOnce; ++g)
          right[g] = squares[load / kLoads].fragment(first + g, load % kLoads);
#pragma unroll
        for (int g = 0; g < kAtOnce; ++g) add(sums[g], 4 * load, right[g].x, right[g].y);
#pragma unroll
        for (int g = 0; g < kAtOnce; ++g) add(sums[g], 4 * load + 2, right[g].z, right[g].w);
      }
#pragma unroll
      for (int i = 0; i < 4 * kAtOnce; ++i)
        product.halves[i % 4 / 2][2 * (first + i / 4) + i % 2] =
            static_cast<float>(sums[i / 4][i % 4]);
    }
    return product;
  }

 private:
  using Sum = std::conditional_t<kIsInt8<Element>, int, float>;
  static constexpr int kLoads = Square<Element>::kLoads;
  static constexpr int kWords = 4 * kLoads;

  __device__ static unsigned pack(const Chunk<16>& row, int first, float scale) {
    if constexpr (kIsInt8<Element>) {
      return round_to_bytes(row[first] * scale, row[first + 1] * scale, row[first + 2] * scale,
                            row[first + 3] * scale);
    } else if constexpr (std::is_same_v<Element, float>) {
      return __float_as_uint(row[first]);
    } else {
      return packed_pair(row[first], row[first + 1]);
    }
  }

  __device__ void add(Sum (&sums)[4], int word, unsigned right_low, unsigned right_high) const {
    const uint4 left = {words_[0][word], words_[1][word], words_[0][word + 1], words_[1][word + 1]};
    if constexpr (kIsInt8<Element>) {
      multiply_bytes<IsSigned>(sums, left, right_low, right_high);
    } else if constexpr (std::is_same_v<Element, float>) {
      multiply_floats(sums, left, right_low, right_high);
    } else {
      multiply_pairs(sums, left, right_low, right_high);
    }
  }

  unsigned words_[2][Runs * kWords];
  float steps_[2];
};

}  // namespace sparsp::kernels::cuda
