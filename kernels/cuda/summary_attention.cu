#include "kernels/cuda/online_softmax.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/summaries.hpp"
#include "kernels/cuda/summary_layout.cuh"
#include "kernels/hadamard.hpp"
#include "kernels/int8_tiles.hpp"

// A warp takes 16 queries through a head's summaries, a run of blocks at a time.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kStrips = kThreads / 32;
constexpr int kScoringStrips = kScoringRows / 16;

__device__ int row_of_half(int first_row, int half) { return first_row + 8 * half + lane_id() / 4; }

template <typename Head>
class SummaryLogits {
 public:
  __device__ SummaryLogits(const TileArray& tiles, int tile, int2 rows_of_lane, const Head& head) {
    Run rows[kRuns];
    load_queries(tiles, tile, rows_of_lane, rows);
    queries_ = Queries(rows);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float sum = 0;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const auto centre = load<16>(head.centre + 64 * run + first_column_of_lane());
#pragma unroll
        for (int i = 0; i < 16; ++i) sum += rows[run].halves[half][i] * centre[i];
      }
      centre_logits_[half] = reduce(sum, 4, Sum()) * kScale;
    }
    if constexpr (kIsInt8<Element>) undo_rotation(rows);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto usual = load<16>(head.usual_variances + 64 * run + first_column_of_lane());
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        float& value = rows[run].halves[i / 16][i % 16];
        value *= value * usual[i % 16];
      }
    }
    squares_ = Squares(rows);
  }

  /// In base 2, and less centre_logit(). `hidden` has a bit for each of the lane's blocks.
  template <bool IsCapped>
  __device__ Run of(const typename Head::Keys& blocks, unsigned hidden = 0) const {
    Run logits = squares_.times(blocks.variances);
    const auto variance_steps = blocks.variance_steps.of_lane();
    auto log_lengths = blocks.log_lengths.of_lane();
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const float unit = squares_.step(i / 16) * kSpreadScale;
      if (i < 16 && (hidden >> i & 1U) != 0) log_lengths[i] = -INFINITY;
      float& logit = logits.halves[i / 16][i % 16];
      logit *= variance_steps[i % 16];
      if constexpr (IsCapped) logit = fminf(logit, __fdividef(kLargestSpread * kLog2E, unit));
      logit = logit * unit + log_lengths[i % 16];
    }
    const Run products = queries_.times(blocks.means);
    const auto mean_steps = blocks.mean_steps.of_lane();
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      logits.halves[i / 16][i % 16] +=
          products.halves[i / 16][i % 16] * mean_steps[i % 16] * (queries_.step(i / 16) * kScale);
    }
    return logits;
  }

  /// Cq, for a run of channels.
  __device__ Run shift(const typename Head::Covariance& covariance, int part) const {
    Run products = queries_.times(covariance.columns[part]);
    const auto steps = load<16>(covariance.steps + 64 * part + first_column_of_lane());
#pragma unroll
    for (int i = 0; i < 32; ++i)
      products.halves[i / 16][i % 16] *=
          steps[i % 16] * (queries_.step(i / 16) * (kScale / kLog2E));
    return products;
  }

  __device__ float centre_logit(int half) const { return centre_logits_[half]; }

 private:
  using Element = typename Head::Element;
  static constexpr int kHeadSize = Head::kHeadSize;
  static constexpr int kRuns = Head::kChannelRuns;
  using Queries = LeftRows<Element, kRuns, true>;
  using Squares = LeftRows<Element, kRuns, false>;
  static constexpr float kScale = OnlineSoftmax<kHeadSize>::kScale;
  /// undo_rotation() leaves the squares too large by the head's size.
  static constexpr float kSpreadScale =
      kLog2E / (2 * kHeadSize * (kIsInt8<Element> ? kHeadSize : 1));

  __device__ static void load_queries(const TileArray& tiles, int tile, int2 rows_of_lane,
                                      Run (&rows)[kRuns]) {
#pragma unroll
    for (int index = 0; index < 2 * kRuns; ++index) {
      const int row = index % 2 == 0 ? rows_of_lane.x : rows_of_lane.y;
      const int channel = index / 2 * 64 + first_column_of_lane();
      Chunk<16>& values = rows[index / 2].halves[index % 2];
      if constexpr (kIsInt8<Element>) {
        const Int8TileFormat format{tiles.block_size, kHeadSize};
        const auto* bytes = static_cast<const Element*>(tiles.int8_inputs) + format.start_of(tile);
        const float scale =
            *reinterpret_cast<const float*>(bytes + format.scale(TileRole::query, row, 0));
#pragma unroll
        for (int first = 0; first < 16; first += 4) {
          const auto four = load<4>(bytes + format.element(TileRole::query, row, channel + first));
#pragma unroll
          for (int i = 0; i < 4; ++i) values[first + i] = four[i] * scale;
        }
      } else {
        values = load<16>(static_cast<const Element*>(tiles.data) +
                          (std::int64_t{tile} * tiles.block_size + row) * kHeadSize + channel);
      }
    }
  }

  /// Variances are of the model's own channels. Signs and scale are left, as squares follow.
  __device__ static void undo_rotation(Run (&rows)[kRuns]) {
    const auto butterfly = [](float& first, float& second) {
      const float difference = first - second;
      first += second;
      second = difference;
    };
#pragma unroll
    for (int index = 0; index < 2 * kRuns; ++index) {
      Chunk<16>& values = rows[index / 2].halves[index % 2];
#pragma unroll
      for (int distance = 1; distance < 16; distance *= 2) {
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          if ((i & distance) == 0) butterfly(values[i], values[i + distance]);
        }
      }
#pragma unroll
      for (int distance = 1; distance < 4; distance *= 2) {
        const float sign = (lane_id() & distance) != 0 ? -1 : 1;
#pragma unroll
        for (float& value : values.values)
          value = __shfl_xor_sync(kWholeWarp, value, distance) + sign * value;
      }
    }
    if constexpr (kRuns == 2) {
#pragma unroll
      for (int i = 0; i < 32; ++i)
        butterfly(rows[0].halves[i / 16][i % 16], rows[1].halves[i / 16][i % 16]);
    }
  }

  Queries queries_;
  Squares squares_;
  float centre_logits_[2];
};

__device__ float largest_of(const Chunk<16>& logits, float largest) {
#pragma unroll
  for (const float logit : logits.values) largest = fmaxf(largest, logit);
  return reduce(largest, 4, Largest());
}

/// The softmax of a lane's two rows over the summaries so far, before its division.
template <typename Head>
struct SummarySums {
  __device__ void add(Run weights, const Square<typename Head::Element>* mean_values) {
    // fp32 has room for a reference that lags, so that sums are seldom rescaled.
    constexpr float kLargestLag = 32;
    constexpr float kLogOfLargestWeight = 7.994F;
    float offsets[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      offsets[half] = largest_of(weights.halves[half], kNoLogit) - kLogOfLargestWeight;
#pragma unroll
      for (float& weight : weights.halves[half].values) weight = exp2_fast(weight - offsets[half]);
    }
    if (fmaxf(offsets[0] - references[0], offsets[1] - references[1]) > kLargestLag)
      follow(offsets);
    const float factors[] = {exp2_fast(offsets[0] - references[0]),
                             exp2_fast(offsets[1] - references[1])};
    const LeftRows<typename Head::Element, 1, false> rounded(weights);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      totals[half] += rounded.rounded_sum(weights, half) * factors[half];
#pragma unroll
    for (int part = 0; part < Head::kChannelRuns; ++part) {
      const Run sums = rounded.times(mean_values + part);
#pragma unroll
      for (int i = 0; i < 32; ++i)
        values[part].halves[i / 16][i % 16] += sums.halves[i / 16][i % 16] * factors[i / 16];
    }
  }

  __device__ void follow(const float (&offsets)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float reference = fmaxf(references[half], offsets[half]);
      const float factor = exp2_fast(references[half] - reference);
      references[half] = reference;
      totals[half] *= factor;
#pragma unroll
      for (int i = 0; i < 16 * Head::kChannelRuns; ++i)
        values[i / 16].halves[half][i % 16] *= factor;
    }
  }

  float references[2] = {kNoLogit, kNoLogit};
  float totals[2] = {0, 0};  ///< The lane's share.
  Run values[Head::kChannelRuns] = {};
};

/// Sums over a warp's rows. A lane ends with two of its columns, from 2 * (lane / 4) on.
__device__ float2 sum_rows(Chunk<16> columns) {
#pragma unroll
  for (int width = 8; width >= 2; width /= 2) {
    const bool is_upper = (lane_id() & 2 * width) != 0;
#pragma unroll
    for (int i = 0; i < width; ++i) {
      const float given = is_upper ? columns[i] : columns[i + width];
      const float kept = is_upper ? columns[i + width] : columns[i];
      columns[i] = kept + __shfl_xor_sync(kWholeWarp, given, 2 * width);
    }
  }
  return {columns[0], columns[1]};
}

/// A thread block takes a few query blocks of a head. A row's shares need its total, so the logits
/// are made twice rather than stored.
template <typename Head>
__global__ void __launch_bounds__(kThreads, kIsInt8<typename Head::Element> ? 2 : 1)
    estimate_kernel(const __grid_constant__ EstimateMass args) {
  static_assert(32 * kScoringStrips == kSummaryRun, "a thread writes one score of a run");
  __shared__ float of_strip[2][kStrips][kSummaryRun];
  const int strip = threadIdx.x / 32;
  const int place = (blockIdx.x * kStrips + strip) / kScoringStrips;
  const int row = min(place, args.rows - 1);
  const int head = blockIdx.y;
  const int runs = args.summaries.runs();
  Head& summaries = Head::of(args.summaries, head);
  const auto keys_of = [&](int run) -> const typename Head::Keys& { return summaries.run(run); };
  Prefetcher<Head, typename Head::Keys> prefetcher;
  prefetcher.fetch(keys_of(0));
  const auto row_of = [&](int half) {
    return scoring_row(row_of_half(strip % kScoringStrips * 16, half),
                       args.lengths[args.own_blocks[row]]);
  };
  const SummaryLogits<Head> logits(args.tiles, args.query_tiles[row * args.summaries.heads + head],
                                   {row_of(0), row_of(1)}, summaries);
  float references[2] = {kNoLogit, kNoLogit};
  float totals[2] = {0, 0};
  for (int run = 0; run < runs; ++run) {
    const auto& keys = prefetcher.take(keys_of(run));
    prefetcher.fetch(keys_of(run + 1 < runs ? run + 1 : 0));
    const Run some = logits.template of<false>(keys);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float largest = largest_of(some.halves[half], references[half]);
      totals[half] *= exp2_fast(references[half] - largest);
      references[half] = largest;
#pragma unroll
      for (const float logit : some.halves[half].values) totals[half] += exp2_fast(logit - largest);
    }
  }
  const float log_sums[] = {references[0] + log2f(reduce(totals[0], 4, Sum())),
                            references[1] + log2f(reduce(totals[1], 4, Sum()))};

  for (int run = 0; run < runs; ++run) {
    const auto& keys = prefetcher.take(keys_of(run));
    if (run + 1 < runs) prefetcher.fetch(keys_of(run + 1));
    const Run again = logits.template of<false>(keys);
    Chunk<16> shares;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      shares[i] =
          exp2_fast(again.halves[0][i] - log_sums[0]) + exp2_fast(again.halves[1][i] - log_sums[1]);
    }
    const float2 sums = sum_rows(shares);
    float* mine = &of_strip[run % 2][strip][first_column_of_lane() + lane_id() / 4 * 2];
    mine[0] = sums.x;
    mine[1] = sums.y;
    __syncthreads();
    const int column = threadIdx.x % kSummaryRun;
    const int block = run * kSummaryRun + column;
    if (place < args.rows && block < args.summaries.blocks)
      args.write_score(row, head, block,
                       of_strip[run % 2][strip][column] + of_strip[run % 2][strip ^ 1][column]);
  }
}

/// A thread block takes one task. With blocks of 64, half of it only fetches.
template <typename Head>
__global__ void __launch_bounds__(kThreads)
    summarise_kernel(const __grid_constant__ AttendSummaries args) {
  const TileArray& tiles = args.sparse.tiles;
  const AttentionTask task = args.sparse.tasks[blockIdx.x];
  if (task.resume_tile < args.first_tile) return;
  const bool has_rows = threadIdx.x < 2 * tiles.block_size;
  const int first_row = has_rows ? threadIdx.x / 32 * 16 : 0;
  const int runs = args.summaries.runs();
  Head& summaries = Head::of(args.summaries, task.head);
  Prefetcher<Head, typename Head::Blocks> prefetcher;
  prefetcher.fetch(summaries.run(0));
  const std::uint64_t* mask =
      args.sparse.mask + std::int64_t{task.mask_row} * args.sparse.row_words;
  std::uint64_t next_kept = mask[0];
  const SummaryLogits<Head> logits(
      tiles, task.query_tile, {row_of_half(first_row, 0), row_of_half(first_row, 1)}, summaries);

  SummarySums<Head> sums;
  for (int run = 0; run < runs; ++run) {
    const auto& blocks = prefetcher.take(summaries.run(run));
    const std::uint64_t kept = next_kept;
    if (run + 1 < runs) {
      prefetcher.fetch(summaries.run(run + 1));
      next_kept = mask[run + 1];
    } else {
      prefetcher.fetch(summaries.covariance);
    }
    if (has_rows && kept != ~std::uint64_t{0})
      sums.add(
          logits.template of<true>(blocks, static_cast<unsigned>(kept >> first_column_of_lane())),
          blocks.values);
  }

  const auto& covariance = prefetcher.take(summaries.covariance);
  if (!has_rows) return;
  const auto row_of = [&](int half) {
    return std::int64_t{task.resume_tile} * tiles.block_size + row_of_half(first_row, half);
  };
  float inverses[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float total = reduce(sums.totals[half], 4, Sum());
    if (lane_id() % 4 == 0)
      tiles.log_sums[row_of(half)] =
          sums.references[half] + logits.centre_logit(half) + log2f(total);
    inverses[half] = total == 0 ? 0 : __fdividef(1, total);
  }
#pragma unroll
  for (int part = 0; part < Head::kChannelRuns; ++part) {
    const int channel = 64 * part + first_column_of_lane();
    const auto steps = load<16>(summaries.value_steps + channel);
    Run result = logits.shift(covariance, part);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < 16; ++i)
        result.halves[half][i] += sums.values[part].halves[half][i] * inverses[half] * steps[i];
      store(result.halves[half], tiles.data, tiles.type, row_of(half) * Head::kHeadSize + channel);
    }
  }
}

}  // namespace

void estimate_mass(const EstimateMass& args, cudaStream_t stream) {
  if (args.rows == 0) return;
  const dim3 grid(blocks_for(args.rows, kStrips / kScoringStrips), args.summaries.heads);
  for_format_of(args.tiles, [&]<typename Head>(Head* /*type*/) {
    constexpr int kBytes = Prefetcher<Head, typename Head::Keys>::kSharedBytes;
    estimate_kernel<Head><<<grid, kThreads, kBytes, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that estimates the blocks' mass");
}

void attend_summaries(const AttendSummaries& args, cudaStream_t stream) {
  if (args.sparse.task_count == 0) return;
  for_format_of(args.sparse.tiles, [&]<typename Head>(Head* /*type*/) {
    constexpr int kBytes = Prefetcher<Head, typename Head::Blocks>::kSharedBytes;
    const auto kernel = summarise_kernel<Head>;
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
          "reserving shared memory for summaries");
    kernel<<<args.sparse.task_count, kThreads, kBytes, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that attends to summaries");
}

}  // namespace sparsp::kernels::cuda
