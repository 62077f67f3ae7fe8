#pragma once

#include "kernels/cuda/int8_strip.cuh"
#include "kernels/cuda/online_softmax.cuh"

namespace sparsp::kernels::cuda {

/// The second half of 8-bit attention: adds up blocks of weights times values, in fp32. For each
/// block, call follow(), and then add to both the total and the result.
template <int HeadSize, int BlockSize>
class StripResult {
 public:
  using Weights = StripWeights<BlockSize>;

  __device__ StripResult(const SparseAttention& args, const AttentionTask& task, int strip) {
    result_.clear();
    if (task.resume_tile < 0) return;
#pragma unroll
    for (int half = 0; half < 2; ++half)
      resume(args.tiles, std::int64_t{task.resume_tile} * BlockSize + row_of(strip, half), half);
  }

  /// Moves the references. The weights' factors are fp32, so that is needed only when one would
  /// pass 2^kSlack, which after the first block is rare.
  __device__ void follow(float2 largest_logits) {
    constexpr float kSlack = 24;
    const float largest[] = {largest_logits.x, largest_logits.y};
    const auto must_move = [&](int half) { return largest[half] - reference_[half] > kSlack; };
    if (!__any_sync(kWholeWarp, must_move(0) || must_move(1))) return;
    float rescale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float moved = must_move(half) ? largest[half] : reference_[half];
      rescale[half] = exp2_fast(reference_[half] - moved);
      reference_[half] = moved;
      total_[half] *= rescale[half];
    }
    result_.scale_rows(rescale);
  }

  /// Sums the weights as they were rounded, so that their rounding cancels in the quotient.
  __device__ void add_to_total(const Weights& weights) {
    constexpr unsigned kOnes = 0x01010101;
    unsigned sums[2] = {kIntegerBiasBits, kIntegerBiasBits};
#pragma unroll
    for (const uint4& fragment : weights.fragments) {
      sums[0] = __dp4a(fragment.x, kOnes, __dp4a(fragment.z, kOnes, sums[0]));
      sums[1] = __dp4a(fragment.y, kOnes, __dp4a(fragment.w, kOnes, sums[1]));
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      total_[half] = fmaf(__uint_as_float(sums[half]) - kIntegerBias,
                          factor_of(weights.largest_logits, half), total_[half]);
    }
  }

  /// Adds to the results. The strips of a warp share each fragment of values that it loads.
  template <int Strips>
  __device__ static void multiply_values(StripResult (&strips)[Strips],
                                         const Weights (&weights)[Strips], const char* values) {
    constexpr int kKeyRuns = BlockSize / 64;
#pragma unroll
    for (int pair = 0; pair < HeadSize / 16; ++pair) {
      const Chunk<4> scales = value_scales(values, pair);
      BiasedSums sums[Strips][2];
#pragma unroll
      for (int run = 0; run < kKeyRuns; ++run) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const uint4 right = load_right(values, (2 * pair + i) * kKeyRuns + run);
#pragma unroll
          for (int s = 0; s < Strips; ++s)
            sums[s][i].template add<false>(&weights[s].fragments[2 * run], right);
        }
      }
#pragma unroll
      for (int s = 0; s < Strips; ++s)
        strips[s].add_to_result(weights[s].largest_logits, scales, pair, sums[s]);
    }
  }

  /// Those of the lane's channels in two groups, from 2 * pair on.
  __device__ static Chunk<4> value_scales(const char* values, int pair) {
    const int offset =
        Int8TileFormat{BlockSize, HeadSize}.scale(TileRole::value, 0, pair / 4 * 64 + pair % 4 * 4);
    return load<4>(reinterpret_cast<const float*>(values + offset) + lane_id() % 4 * 4);
  }

  __device__ void add_to_result(float2 largest_logits, const Chunk<4>& scales, int pair,
                                const BiasedSums* sums) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float factor = factor_of(largest_logits, i / 2 % 2);
      float& result = result_.groups[2 * pair + i / 4][i % 4];
      result = fmaf(fmaf(sums[i / 4][i % 4], factor, -kIntegerBias * factor),
                    scales[i / 4 * 2 + i % 2], result);
    }
  }

  __device__ void finish(const SparseAttention& args, const AttentionTask& task, int strip) const {
    if (args.tiles.type == DType::f32) {
      write(args, task, strip, result_rows<float>(args, task));
    } else {
      write(args, task, strip, result_rows<__nv_bfloat16>(args, task));
    }
  }

 private:
  __device__ static int first_of_piece(int piece) {
    return first_of_run(piece / 2) + piece % 2 * kWide;
  }

  /// Takes a block's weights to the scale of the running softmax.
  __device__ float factor_of(float2 largest_logits, int half) const {
    return exp2_fast((half == 0 ? largest_logits.x : largest_logits.y) - reference_[half]);
  }

  __device__ void resume(const TileArray& partials, std::int64_t row, int half) {
    constexpr float kWeight = Int8TileFormat::kLargestWeight;
    reference_[half] = fmaxf(partials.log_sums[row], kNoLogit);
    total_[half] = reference_[half] > kNoLogit ? kWeight / 4 : 0;  // four lanes share a row's total
#pragma unroll
    for (int piece = 0; piece < HeadSize / 32; ++piece) {
      const auto chunk =
          load<kWide>(partials.data, partials.type, row * HeadSize + first_of_piece(piece));
#pragma unroll
      for (int i = 0; i < kWide; ++i)
        result_.groups[4 * piece + i / 2][2 * half + i % 2] = chunk[i] * kWeight;
    }
  }

  template <typename Element>
  __device__ void write(const SparseAttention& args, const AttentionTask& task, int strip,
                        ResultRows<Element> output) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = row_of(strip, half);
      float total = total_[half] + __shfl_xor_sync(kWholeWarp, total_[half], 1);
      total += __shfl_xor_sync(kWholeWarp, total, 2);
      if (task.result_tile >= 0 && lane_id() % 4 == 0) {
        args.tiles.log_sums[std::int64_t{task.result_tile} * BlockSize + row] =
            reference_[half] + __log2f(total * (1 / Int8TileFormat::kLargestWeight));
      }
      const float inverse = total == 0 ? 0 : __frcp_rn(total);
#pragma unroll
      for (int piece = 0; piece < HeadSize / 32; ++piece) {
        Chunk<kWide> chunk;
#pragma unroll
        for (int i = 0; i < kWide; ++i)
          chunk[i] = result_.groups[4 * piece + i / 2][2 * half + i % 2] * inverse;
        store(chunk, output.data + row * output.stride + first_of_piece(piece));
      }
    }
  }

  Accumulator<HeadSize> result_;
  float reference_[2] = {kNoLogit, kNoLogit};
  float total_[2] = {0, 0};
};

}  // namespace sparsp::kernels::cuda
