#include "kernels/cuda/online_softmax.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/summaries.hpp"
#include "kernels/cuda/summary_layout.cuh"
#include "kernels/hadamard.hpp"
#include "kernels/int8_tiles.hpp"

// A warp takes 16 queries through a head's summaries, a run of blocks at a time.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kMostStrips = 8;
constexpr int kSummarisingRows = 64;

__device__ int row_of_half(int first_row, int half) { return first_row + 8 * half + lane_id() / 4; }

template <typename Head>
class SummaryLogits {
 public:
  __device__ SummaryLogits(const TileArray& tiles, int tile, int first_row, Head& head) {
    Run rows[kRuns];
    load_queries(tiles, tile, first_row, rows);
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

  /// In base 2, and less centre_logit().
  template <bool IsCapped>
  __device__ Run of(const typename Head::Blocks& blocks) const {
    Run logits = queries_.times(blocks.means);
    const Run spreads = squares_.times(blocks.variances);
    const auto mean_steps = load<16>(blocks.mean_steps + first_column_of_lane());
    const auto variance_steps = load<16>(blocks.variance_steps + first_column_of_lane());
    const auto log_lengths = load<16>(blocks.log_lengths + first_column_of_lane());
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float mean_unit = queries_.step(half) * kScale;
      const float spread_unit = squares_.step(half) * kSpreadScale;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float spread = spreads.halves[half][i] * variance_steps[i] * spread_unit;
        if constexpr (IsCapped) spread = fminf(spread, kLargestSpread * kLog2E);
        float& logit = logits.halves[half][i];
        logit = logit * mean_steps[i] * mean_unit + (spread + log_lengths[i]);
      }
    }
    return logits;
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

  __device__ static void load_queries(const TileArray& tiles, int tile, int first_row,
                                      Run (&rows)[kRuns]) {
#pragma unroll
    for (int index = 0; index < 2 * kRuns; ++index) {
      const int row = row_of_half(first_row, index % 2);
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

/// The running softmax of a lane's two rows.
struct RunningTotals {
  /// Turns logits into weights, and returns the factors for what was summed before.
  __device__ float2 weigh(Run& logits) {
    float rescale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float largest = references[half];
#pragma unroll
      for (const float logit : logits.halves[half].values) largest = fmaxf(largest, logit);
      largest = reduce(largest, 4, Largest());
      rescale[half] = exp2_fast(references[half] - largest);
      references[half] = largest;
      totals[half] *= rescale[half];
#pragma unroll
      for (float& logit : logits.halves[half].values) logit = exp2_fast(logit - largest);
    }
    return {rescale[0], rescale[1]};
  }

  float references[2] = {kNoLogit, kNoLogit};
  float totals[2] = {0, 0};  ///< The lane's share.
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

/// One thread block for each query block of a head. A row's shares need its total, so the logits
/// are made twice rather than stored.
template <typename Head>
__global__ void __launch_bounds__(32 * kMostStrips)
    estimate_kernel(const __grid_constant__ EstimateMass args) {
  __shared__ float of_strip[2][kMostStrips][kSummaryRun];
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int strip = threadIdx.x / 32;
  Head& summaries = Head::of(args.summaries, head);
  const SummaryLogits<Head> logits(args.tiles, args.query_tiles[row * args.summaries.heads + head],
                                   16 * strip, summaries);
  RunningTotals softmax;
  for (int run = 0; run < args.summaries.runs(); ++run) {
    Run weights = logits.template of<false>(summaries.run(run));
    softmax.weigh(weights);
#pragma unroll
    for (int i = 0; i < 32; ++i) softmax.totals[i / 16] += weights.halves[i / 16][i % 16];
  }
  float log_sums[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    log_sums[half] = softmax.references[half] + log2f(reduce(softmax.totals[half], 4, Sum()));
    if (row_of_half(16 * strip, half) >= args.lengths[args.own_blocks[row]])
      log_sums[half] = INFINITY;
  }

  for (int run = 0; run < args.summaries.runs(); ++run) {
    const Run again = logits.template of<false>(summaries.run(run));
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
    const int block = run * kSummaryRun + threadIdx.x;
    if (threadIdx.x >= kSummaryRun || block >= args.summaries.blocks) continue;
    float mass = 0;
    for (int other = 0; other < blockDim.x / 32; ++other)
      mass += of_strip[run % 2][other][threadIdx.x];
    args.write_score(row, head, block, mass);
  }
}

/// One thread block for each kSummarisingRows of a task.
template <typename Head>
__global__ void __launch_bounds__(2 * kSummarisingRows)
    summarise_kernel(const __grid_constant__ AttendSummaries args) {
  constexpr int kRuns = Head::kChannelRuns;
  const TileArray& tiles = args.sparse.tiles;
  const int parts = tiles.block_size / kSummarisingRows;
  const AttentionTask task = args.sparse.tasks[blockIdx.x / parts];
  if (task.resume_tile < args.first_tile) return;
  const int first_row = blockIdx.x % parts * kSummarisingRows + threadIdx.x / 32 * 16;
  Head& summaries = Head::of(args.summaries, task.head);
  const SummaryLogits<Head> logits(tiles, task.query_tile, first_row, summaries);
  const std::uint64_t* mask =
      args.sparse.mask + std::int64_t{task.mask_row} * args.sparse.row_words;

  RunningTotals softmax;
  Run result[kRuns] = {};
  for (int run = 0; run < args.summaries.runs(); ++run) {
    const std::uint64_t kept = mask[run];
    if (kept == ~std::uint64_t{0}) continue;
    const auto& blocks = summaries.run(run);
    Run weights[1] = {logits.template of<true>(blocks)};
    const auto kept_of_lane = static_cast<unsigned>(kept >> first_column_of_lane());
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      if ((kept_of_lane >> i % 16 & 1U) != 0) weights[0].halves[i / 16][i % 16] = -INFINITY;
    }
    const float2 rescale = softmax.weigh(weights[0]);
    const LeftRows<typename Head::Element, 1, false> rounded(weights);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      softmax.totals[half] += rounded.rounded_sum(weights[0], half);
#pragma unroll
    for (int part = 0; part < kRuns; ++part) {
      const Run sums = rounded.times(&blocks.values[part]);
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        float& value = result[part].halves[i / 16][i % 16];
        value = value * (i < 16 ? rescale.x : rescale.y) +
                sums.halves[i / 16][i % 16] * rounded.step(i / 16);
      }
    }
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const std::int64_t row =
        std::int64_t{task.resume_tile} * tiles.block_size + row_of_half(first_row, half);
    const float total = reduce(softmax.totals[half], 4, Sum());
    if (lane_id() % 4 == 0)
      tiles.log_sums[row] = softmax.references[half] + logits.centre_logit(half) + log2f(total);
    const float inverse = total == 0 ? 0 : 1 / total;
#pragma unroll
    for (int part = 0; part < kRuns; ++part) {
      const int channel = 64 * part + first_column_of_lane();
      auto values = load<16>(summaries.value_steps + channel);
#pragma unroll
      for (int i = 0; i < 16; ++i) values[i] *= result[part].halves[half][i] * inverse;
      store(values, tiles.data, tiles.type, row * Head::kHeadSize + channel);
    }
  }
}

}  // namespace

void estimate_mass(const EstimateMass& args, cudaStream_t stream) {
  if (args.rows == 0) return;
  const dim3 grid(args.rows, args.summaries.heads);
  for_format_of(args.tiles, [&]<typename Head>(Head* /*type*/) {
    estimate_kernel<Head><<<grid, 2 * args.tiles.block_size, 0, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that estimates the blocks' mass");
}

void attend_summaries(const AttendSummaries& args, cudaStream_t stream) {
  const int grid = args.sparse.task_count * (args.sparse.tiles.block_size / kSummarisingRows);
  if (grid == 0) return;
  for_format_of(args.sparse.tiles, [&]<typename Head>(Head* /*type*/) {
    summarise_kernel<Head><<<grid, 2 * kSummarisingRows, 0, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that attends to summaries");
}

}  // namespace sparsp::kernels::cuda
