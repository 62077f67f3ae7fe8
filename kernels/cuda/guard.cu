#include "kernels/cuda/guard.hpp"
#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/online_softmax.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/int8_tiles.hpp"

namespace sparsp::kernels::cuda {
namespace {

constexpr int kGuardWarps = kThreads / 32;
constexpr int kBlocksAtOnce = 4;

/// One chunk a thread. Threads past the end repeat the last row, so that whole warps shuffle.
template <int HeadSize>
__global__ void read_queries_kernel(ReadQueries args) {
  constexpr int kLanes = HeadSize / kWide;
  const TileArray& tiles = args.tiles;
  const std::int64_t index = (blockIdx.x * kThreads + threadIdx.x) / kLanes;
  const int row = args.rows[index < args.output.rows ? index : args.output.rows - 1];
  const int channel = threadIdx.x % kLanes * kWide;
  Chunk<kWide> query;
  if (tiles.int8_inputs == nullptr) {
    query = load<kWide>(tiles.data, tiles.type, std::int64_t{row} * HeadSize + channel);
  } else {
    const Int8TileFormat format{tiles.block_size, HeadSize};
    const auto* tile = static_cast<const std::int8_t*>(tiles.int8_inputs) +
                       format.start_of(row / tiles.block_size);
#pragma unroll
    for (int i = 0; i < kWide; ++i)
      query[i] = format.value(tile, TileRole::query, row % tiles.block_size, channel + i);
    undo_hadamard<HeadSize>(query);
  }
  if (index < args.output.rows) store(query, args.output, index, channel);
}

/// A warp's sums of one sample under each budget. A lane holds `Width` channels, and all the
/// totals.
template <int Width>
struct BudgetSums {
  __device__ void add(int budget, float weight, const Chunk<Width>& row, float row_total = 1) {
#pragma unroll
    for (int i = 0; i < Width; ++i) values[budget][i] += weight * row[i];
    totals[budget] += weight * row_total;
  }

  __device__ float mean(int budget, int i) const {
    return totals[budget] == 0 ? 0 : values[budget][i] / totals[budget];
  }

  Chunk<Width> values[kBudgets];
  float totals[kBudgets];
};

/// Sums each of eight terms over the warp, and leaves that of term i in the lanes from 4 * i on.
__device__ float sum_across_lanes(float (&terms)[8]) {
#pragma unroll
  for (int width = 4; width >= 1; width /= 2) {
    const bool is_upper = (threadIdx.x & 4 * width) != 0;
#pragma unroll
    for (int i = 0; i < width; ++i) {
      const float given = is_upper ? terms[i] : terms[i + width];
      const float kept = is_upper ? terms[i + width] : terms[i];
      terms[i] = kept + __shfl_xor_sync(kWholeWarp, given, 4 * width);
    }
  }
  return reduce(terms[0], 4, Sum());
}

/// One thread block for each sample of a head. Its warps share the blocks.
template <typename Element, int HeadSize>
__global__ void __launch_bounds__(kThreads)
    sum_samples_kernel(const __grid_constant__ SumSamples args) {
  constexpr int kWidth = HeadSize / 32;
  __shared__ float of_warp[kGuardWarps][kBudgets][HeadSize + 1];
  const TileArray& probes = args.probes;
  const int sample = blockIdx.x;
  const int head = args.first_head + blockIdx.y;
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int channel = lane * kWidth;
  const int column = head * HeadSize + channel;
  const auto moment = [&](const Matrix& all, int block) {
    return load<kWidth>(static_cast<const Element*>(all.data) + block * all.stride + column);
  };
  const auto own_blocks = static_cast<int>(args.moments.mean_keys.rows);
  const auto probe_of = [&](int block) {
    return (std::int64_t{blockIdx.y} * own_blocks + block) * probes.block_size + sample;
  };
  // No summary outweighs its block by more than exp(kLargestSpread), so this serves both.
  float reference = kNoLogit;
  for (int block = threadIdx.x; block < own_blocks; block += kThreads)
    reference = fmaxf(reference, probes.log_sums[probe_of(block)]);
  reference = reduce(reference, kThreads, Largest());

  const auto query = load<kWidth>(args.samples, sample, column);
  const auto shift = load<kWidth>(args.shifts, sample, column);
  const std::uint8_t* first_budgets =
      args.first_budgets + (sample * (args.samples.columns / HeadSize) + head) * args.blocks;
  // At first each budget has only what it changes from the one before.
  BudgetSums<kWidth> sums{};
  for (int first = warp * kBlocksAtOnce; first < own_blocks; first += kGuardWarps * kBlocksAtOnce) {
    Chunk<kWidth> summaries[kBlocksAtOnce];
    Chunk<kWidth> exact[kBlocksAtOnce];
    float terms[2 * kBlocksAtOnce] = {};
#pragma unroll
    for (int b = 0; b < kBlocksAtOnce; ++b) {
      const int block = min(first + b, own_blocks - 1);
      const auto mean = moment(args.moments.mean_keys, block);
      const auto variance = moment(args.moments.key_variances, block);
      summaries[b] = moment(args.moments.mean_values, block);
      exact[b] = load<kWidth>(static_cast<const Element*>(probes.data) +
                              probe_of(block) * HeadSize + channel);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        terms[2 * b] += query[i] * mean[i];
        terms[2 * b + 1] += query[i] * query[i] * variance[i];
        summaries[b][i] += shift[i];
      }
    }
    // Eight lanes weigh each block.
    const int block = min(first + lane / 8, own_blocks - 1);
    const float term = sum_across_lanes(terms);
    const float logit =
        __shfl_sync(kWholeWarp, term, lane & ~4) * OnlineSoftmax<HeadSize>::kScale +
        fminf(__shfl_sync(kWholeWarp, term, lane | 4) / (2 * HeadSize), kLargestSpread) * kLog2E;
    const float summary_weight =
        static_cast<float>(args.lengths[block]) * exp2_fast(logit - reference);
    const float exact_weight = exp2_fast(probes.log_sums[probe_of(block)] - reference);
    const int first_budget = first_budgets[block];
#pragma unroll
    for (int b = 0; b < kBlocksAtOnce; ++b) {
      if (first + b >= own_blocks) break;
      const float summarised = __shfl_sync(kWholeWarp, summary_weight, 8 * b);
      const float weight = __shfl_sync(kWholeWarp, exact_weight, 8 * b);
      const int from = __shfl_sync(kWholeWarp, first_budget, 8 * b);
      sums.add(0, summarised, summaries[b]);
#pragma unroll
      for (int budget = 0; budget < kBudgets; ++budget) {
        if (budget != from) continue;
        sums.add(budget, -summarised, summaries[b]);
        sums.add(budget, weight, exact[b]);
      }
    }
  }
#pragma unroll
  for (int budget = 1; budget < kBudgets; ++budget)
    sums.add(budget, 1, sums.values[budget - 1], sums.totals[budget - 1]);

#pragma unroll
  for (int budget = 0; budget < kBudgets; ++budget) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) of_warp[warp][budget][channel + i] = sums.values[budget][i];
    if (channel == 0) of_warp[warp][budget][HeadSize] = sums.totals[budget];
  }
  __syncthreads();
  const std::int64_t index = head * args.samples.rows + sample;
  float* totals = args.sums.totals + index * SampleSums::kTotals;
  if (threadIdx.x == 0) totals[kBudgets] = reference;
  for (int item = threadIdx.x; item < kBudgets * (HeadSize + 1); item += kThreads) {
    const int budget = item / (HeadSize + 1);
    const int c = item % (HeadSize + 1);
    float sum = 0;
#pragma unroll
    for (const auto& other : of_warp) sum += other[budget][c];
    if (c == HeadSize) {
      totals[budget] = sum;
    } else {
      store(Chunk<1>{sum}, args.sums.values, index * kBudgets + budget, c);
    }
  }
}

template <int HeadSize>
__device__ void add_errors(const ChooseBudgets& args, int sample, SampleErrors& errors) {
  constexpr int kWidth = HeadSize / 32;
  const auto index_of = [&](int part) {
    return (std::int64_t{part} * args.part_stride + blockIdx.x) * args.samples + sample;
  };
  const auto totals_of = [&](int part) {
    return args.sums.totals + index_of(part) * SampleSums::kTotals;
  };
  float reference = kNoLogit;
  for (int part = 0; part < args.parts; ++part)
    reference = fmaxf(reference, totals_of(part)[kBudgets]);
  BudgetSums<kWidth> sums{};
  for (int part = 0; part < args.parts; ++part) {
    const float weight = exp2_fast(totals_of(part)[kBudgets] - reference);
#pragma unroll
    for (int budget = 0; budget < kBudgets; ++budget) {
      sums.add(budget, weight,
               load<kWidth>(args.sums.values, index_of(part) * kBudgets + budget,
                            threadIdx.x % 32 * kWidth),
               totals_of(part)[budget]);
    }
  }
  const auto squared_norm = [](auto term) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum += term(i) * term(i);
    return reduce(sum, 32, Sum());
  };
  errors.exact += squared_norm([&](int i) { return sums.mean(kBudgets - 1, i); });
#pragma unroll
  for (int budget = 0; budget < kBudgets - 1; ++budget) {
    const float error =
        squared_norm([&](int i) { return sums.mean(budget, i) - sums.mean(kBudgets - 1, i); });
    errors.errors[budget] += error;
    errors.squared_errors[budget] += error * error;
  }
}

/// One thread block a head. Its warps share the samples.
template <int HeadSize>
__global__ void __launch_bounds__(kLargestTeam)
    choose_budgets_kernel(const __grid_constant__ ChooseBudgets args) {
  SampleErrors errors;
  for (int sample = threadIdx.x / 32; sample < args.samples; sample += kLargestTeam / 32)
    add_errors<HeadSize>(args, sample, errors);
  const auto over_warps = [](float& value) {
    value = reduce(threadIdx.x % 32 == 0 ? value : 0, kLargestTeam, Sum());
  };
  over_warps(errors.exact);
#pragma unroll
  for (int budget = 0; budget < kBudgets - 1; ++budget) {
    over_warps(errors.errors[budget]);
    over_warps(errors.squared_errors[budget]);
  }
  if (threadIdx.x == 0) args.verdicts[blockIdx.x] = args.judge(errors);
}

}  // namespace

void read_queries(const ReadQueries& args, cudaStream_t stream) {
  if (args.output.rows == 0) return;
  const int size = args.tiles.head_size;
  const auto kernel = size == 64 ? read_queries_kernel<64> : read_queries_kernel<128>;
  kernel<<<blocks_for(args.output.rows * size / kWide), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that samples queries");
}

void sum_samples(const SumSamples& args, cudaStream_t stream) {
  const bool is_small = args.probes.head_size == 64;
  const auto kernel =
      args.probes.type == DType::f32
          ? (is_small ? sum_samples_kernel<float, 64> : sum_samples_kernel<float, 128>)
          : (is_small ? sum_samples_kernel<__nv_bfloat16, 64>
                      : sum_samples_kernel<__nv_bfloat16, 128>);
  kernel<<<dim3(args.samples.rows, args.head_count), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that sums the samples");
}

void choose_budgets(const ChooseBudgets& args, cudaStream_t stream) {
  if (args.heads == 0) return;
  const auto kernel =
      args.sums.values.columns == 64 ? choose_budgets_kernel<64> : choose_budgets_kernel<128>;
  kernel<<<args.heads, kLargestTeam, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the guard's kernel");
}

}  // namespace sparsp::kernels::cuda
