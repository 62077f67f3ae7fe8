#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/summaries.hpp"
#include "kernels/cuda/summary_layout.cuh"

// In both kernels a thread takes kWide channels of every few rows.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kArrangingThreads = 512;

/// One warp a tile.
template <int HeadSize>
__global__ void measure_kernel(MeasureTiles args) {
  constexpr int kLanes = HeadSize / kWide;
  const int heads = static_cast<int>(args.means.columns) / HeadSize;
  const int index = blockIdx.x * (kThreads / 32) + threadIdx.x / 32;
  if (index >= args.means.rows * heads) return;
  const int block = index / heads;
  const int head = index % heads;
  const int channel = lane_id() % kLanes * kWide;
  const int length = args.lengths[block];
  const std::int64_t first_row =
      std::int64_t{args.places[block * args.place_stride + head] + args.place_offset} *
      args.tiles.block_size;
  const auto average = [&](const Matrix& output, auto term) {
    Chunk<kWide> sum{};
#pragma unroll 8
    for (int row = lane_id() / kLanes; row < length; row += 32 / kLanes) {
      const auto values =
          load<kWide>(args.tiles.data, args.tiles.type, (first_row + row) * HeadSize + channel);
#pragma unroll
      for (int i = 0; i < kWide; ++i) sum[i] += term(values[i], i);
    }
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      for (int d = kLanes; d < 32; d *= 2) sum[i] += __shfl_xor_sync(kWholeWarp, sum[i], d);
      sum[i] /= static_cast<float>(length);
    }
    if (lane_id() < kLanes) store(sum, output, block, head * HeadSize + channel);
    return sum;
  };
  const Chunk<kWide> mean = average(args.means, [](float x, int) { return x; });
  if (args.variances.data != nullptr)
    average(args.variances, [&](float x, int i) { return (x - mean[i]) * (x - mean[i]); });
}

/// One thread block a head.
template <typename Head>
class Arranger {
 public:
  __device__ explicit Arranger(const ArrangeSummaries& args)
      : args_(args), head_(Head::of(args.summaries, blockIdx.x)) {}

  __device__ void run() {
    const float share = 1 / static_cast<float>(args_.summaries.blocks);
    centre_ = over_blocks(args_.moments.mean_keys, Sum());
    usual_variances_ = over_blocks(args_.moments.key_variances, Sum());
    value_steps_ = over_blocks(args_.moments.mean_values, LargestMagnitude());
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      centre_[i] *= share;
      usual_variances_[i] = usual_variances_[i] * share + 1e-15F;
      value_steps_[i] = step_for(value_steps_[i]);
    }
    const Chunk<kWide> centre = as_queries_are(centre_);
    if (first_block() == 0) {
      store(centre, head_.centre + channel());
      store(usual_variances_, head_.usual_variances + channel());
      store(value_steps_, head_.value_steps + channel());
    }
    for (int block = first_block(); block < args_.summaries.runs() * kSummaryRun; block += kBlocks)
      write(block);
    for (int row = first_block(); row < kHeadSize; row += kBlocks) write_covariance(row);
  }

 private:
  static constexpr int kHeadSize = Head::kHeadSize;
  static constexpr int kLanes = kHeadSize / kWide;
  static constexpr int kBlocks = kArrangingThreads / kLanes;  // at once
  static constexpr bool kIsRounded = kIsInt8<typename Head::Element>;

  __device__ static int first_block() { return threadIdx.x / kLanes; }
  __device__ static int channel() { return threadIdx.x % kLanes * kWide; }
  __device__ static float step_for(float largest) { return kIsRounded ? int8_step(largest) : 1; }
  __device__ static float step_for(const Chunk<kWide>& row) {
    return step_for(reduce(largest_magnitude(row), kLanes, LargestMagnitude()));
  }

  __device__ static Chunk<kWide> as_queries_are(Chunk<kWide> key) {
    if constexpr (kIsRounded) {
      hadamard_rotate<kHeadSize>(key);
#pragma unroll
      for (float& value : key.values) value *= hadamard_scale(kHeadSize);
    }
    return key;
  }

  __device__ Chunk<kWide> read(const Matrix& moment, int block) const {
    if (block >= args_.summaries.blocks) return {};
    return load<kWide>(moment, args_.row_of_block[block], blockIdx.x * kHeadSize + channel());
  }

  template <typename Combine>
  __device__ Chunk<kWide> over_blocks(const Matrix& moment, Combine combine) const {
    __shared__ Chunk<kWide> of_thread[kArrangingThreads];
    const auto join = [&](Chunk<kWide>& all, const Chunk<kWide>& other) {
#pragma unroll
      for (int i = 0; i < kWide; ++i) all[i] = combine(all[i], other[i]);
    };
    Chunk<kWide> mine{};
#pragma unroll 4
    for (int block = first_block(); block < args_.summaries.blocks; block += kBlocks)
      join(mine, read(moment, block));
    __syncthreads();
    of_thread[threadIdx.x] = mine;
    __syncthreads();
    Chunk<kWide> all{};
    for (int thread = threadIdx.x % kLanes; thread < kArrangingThreads; thread += kLanes)
      join(all, of_thread[thread]);
    return all;
  }

  __device__ void write(int block) {
    const bool is_real = block < args_.summaries.blocks;
    Chunk<kWide> mean = read(args_.moments.mean_keys, block);
    Chunk<kWide> variance = read(args_.moments.key_variances, block);
    const Chunk<kWide> value = read(args_.moments.mean_values, block);
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      mean[i] -= is_real ? centre_[i] : 0;
      variance[i] /= usual_variances_[i];
    }
    mean = as_queries_are(mean);
    const float mean_step = step_for(mean);
    const float variance_step = step_for(variance);
    auto& run = head_.run(block / kSummaryRun);
    const int place = block % kSummaryRun;
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      const int c = channel() + i;
      run.means[c / 64].set(place, c % 64, mean[i] / mean_step);
      run.variances[c / 64].set(place, c % 64, variance[i] / variance_step);
      run.values[c / 64].set(c % 64, place, value[i] / value_steps_[i]);
    }
    if (channel() != 0) return;
    run.mean_steps.set(place, mean_step);
    run.variance_steps.set(place, variance_step);
    run.log_lengths.set(place,
                        is_real ? log2f(static_cast<float>(args_.lengths[block])) : -INFINITY);
  }

  __device__ void write_covariance(int row) {
    const Chunk<kWide> values =
        as_queries_are(load<kWide>(args_.covariance, row, blockIdx.x * kHeadSize + channel()));
    const float step = step_for(values);
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      const int c = channel() + i;
      head_.covariance.columns[row / 64][c / 64].set(row % 64, c % 64, values[i] / step);
    }
    if (channel() == 0) head_.covariance.steps[row] = step;
  }

  const ArrangeSummaries& args_;
  Head& head_;
  Chunk<kWide> centre_, usual_variances_, value_steps_;
};

template <typename Head>
__global__ void __launch_bounds__(kArrangingThreads)
    arrange_kernel(const __grid_constant__ ArrangeSummaries args) {
  Arranger<Head>(args).run();
}

}  // namespace

void measure_tiles(const MeasureTiles& args, cudaStream_t stream) {
  const std::int64_t tiles = args.means.rows * (args.means.columns / args.tiles.head_size);
  if (tiles == 0) return;
  const auto kernel = args.tiles.head_size == 64 ? measure_kernel<64> : measure_kernel<128>;
  kernel<<<blocks_for(tiles, kThreads / 32), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that measures blocks");
}

void arrange_summaries(const ArrangeSummaries& args, cudaStream_t stream) {
  for_format_of(args.tiles, [&]<typename Head>(Head* /*type*/) {
    arrange_kernel<Head><<<args.summaries.heads, kArrangingThreads, 0, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that arranges summaries");
}

}  // namespace sparsp::kernels::cuda
