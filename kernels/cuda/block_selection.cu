#include "kernels/cuda/block_selection.hpp"
#include "kernels/cuda/online_softmax.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/int8_tiles.hpp"

namespace sparsp::kernels::cuda {
namespace {

constexpr int kWarps = kThreads / 32;

/// One warp a range.
template <typename Element, int HeadSize>
__global__ void average_kernel(AverageRows args) {
  constexpr int kLanesPerRow = HeadSize / kWide;
  const int index = blockIdx.x * kWarps + threadIdx.x / 32;
  if (index >= args.range_count) return;
  const RowRange range = args.ranges[index];
  const int lane = threadIdx.x % 32;
  const int column = lane % kLanesPerRow * kWide;
  const Element* rows =
      static_cast<const Element*>(args.tiles.data) + std::int64_t{range.first} * HeadSize;
  Chunk<kWide> sum{};
#pragma unroll 8
  for (int row = lane / kLanesPerRow; row < range.count; row += 32 / kLanesPerRow) {
    const auto values = load<kWide>(rows + row * HeadSize + column);
#pragma unroll
    for (int i = 0; i < kWide; ++i) sum[i] += values[i];
  }
#pragma unroll
  for (int i = 0; i < kWide; ++i) {
    for (int d = kLanesPerRow; d < 32; d *= 2) sum[i] += __shfl_xor_sync(kWholeWarp, sum[i], d);
    sum[i] /= static_cast<float>(range.count);
  }
  if (lane < kLanesPerRow)
    store(sum, args.output + std::int64_t{range.output_row} * HeadSize + column);
}

/// One warp a range. A lane reads queries as it would for the tensor cores: of each 16 tokens by 32
/// channels, two runs of four channels of two tokens.
template <int HeadSize>
__global__ void average_int8_kernel(AverageRows args) {
  const int index = blockIdx.x * kWarps + threadIdx.x / 32;
  if (index >= args.range_count) return;
  const RowRange range = args.ranges[index];
  const Int8TileFormat format{args.tiles.block_size, HeadSize};
  const auto* tile = static_cast<const std::int8_t*>(args.tiles.int8_inputs) +
                     format.start_of(range.first / format.block_size);
  float* output = args.output + std::int64_t{range.output_row} * HeadSize;
  const int lane = threadIdx.x % 32;
  if (range.is_keys) {
    for (int c = lane; c < HeadSize; c += 32) output[c] = format.mean_key(tile, c);
    return;
  }
  const int first = range.first % format.block_size;
  const int end = first + range.count;
  float sums[HeadSize / 16][4] = {};
#pragma unroll 2
  for (int token = first / 16 * 16 + lane / 4; token < end; token += 16) {
    const auto scale_of = [&](int row) {
      const auto* scale =
          reinterpret_cast<const float*>(tile + format.scale(TileRole::query, row, 0));
      return row >= first && row < end ? *scale : 0;
    };
    const float scales[2] = {scale_of(token), scale_of(token + 8)};
#pragma unroll
    for (int part = 0; part < HeadSize / 32; ++part) {
      const auto values =
          load<16>(tile + format.element(TileRole::query, token, 32 * part + lane % 4 * 4));
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[2 * part + i / 8][i % 4] += values[i] * scales[i / 4 % 2];
    }
  }
#pragma unroll
  for (int i = 0; i < HeadSize / 4; ++i) {
    float sum = sums[i / 4][i % 4];
    for (int d = 4; d < 32; d *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, d);
    if (lane < 4) output[i / 4 * 16 + lane * 4 + i % 4] = sum / static_cast<float>(range.count);
  }
}

/// One tile of keys, as the samples' product reads it.
template <typename Element, int HeadSize>
struct ProbedKeys {
  __device__ ProbedKeys(const TileArray& tiles, int tile)
      : rows(static_cast<const Element*>(tiles.data) +
             std::int64_t{tile} * tiles.block_size * HeadSize) {}

  /// Eight channels of a key, in bf16.
  __device__ uint4 chunk(int key, int channel) const {
    return __ldg(reinterpret_cast<const uint4*>(rows + key * HeadSize + channel));
  }

  const Element* rows;
};

template <int HeadSize>
struct ProbedKeys<std::int8_t, HeadSize> {
  __device__ ProbedKeys(const TileArray& tiles, int tile)
      : format{tiles.block_size, HeadSize},
        bytes(static_cast<const std::int8_t*>(tiles.int8_inputs) + format.start_of(tile)) {}

  __device__ uint4 chunk(int key, int channel) const {
    const auto scale_at = [&](int place) { return *reinterpret_cast<const float*>(bytes + place); };
    const float scale = scale_at(format.scale(TileRole::key, key, 0));
    const float mean_scale = scale_at(format.key_mean_scale());
    const auto mean = load<kWide>(bytes + format.key_mean(channel));
    auto values = load<kWide>(bytes + format.element(TileRole::key, key, channel));
#pragma unroll
    for (int i = 0; i < kWide; ++i) values[i] = values[i] * scale + mean[i] * mean_scale;
    const auto pair = [&](int i) { return packed_pair(values[i], values[i + 1]); };
    return {pair(0), pair(2), pair(4), pair(6)};
  }

  Int8TileFormat format;
  const std::int8_t* bytes;
};

constexpr int kProbedKeys = 64;
constexpr int kProbedBlocks = 4;  // for each thread block, which loads its samples once

/// A warp's 16 samples, and their products with kProbedKeys keys.
template <typename Element, int HeadSize>
class Samples {
 public:
  __device__ Samples(const float* rows, int stride) : rows_(rows), stride_(stride) {}

  __device__ void multiply_keys(const ProbedKeys<float, HeadSize>& tile, int first,
                                Accumulator<kProbedKeys>& products) const {
    const float* keys = tile.rows + first * HeadSize;
    const int lane = threadIdx.x % 32;
    for (int c = 0; c < HeadSize; ++c) {
#pragma unroll
      for (int i = 0; i < kProbedKeys / 2; ++i) {
        products.groups[i / 4][i % 4] += rows_[(lane / 4 + i % 4 / 2 * 8) * stride_ + c] *
                                         keys[(i / 4 * 8 + lane % 4 * 2 + i % 2) * HeadSize + c];
      }
    }
  }

 private:
  const float* rows_;
  int stride_;
};

// A dot product does not care about the order of its channels, so each thread takes eight
// neighbouring ones for both operands. Keys then go from global memory straight into the product.
template <int HeadSize>
class Samples<__nv_bfloat16, HeadSize> {
 public:
  __device__ Samples(const float* rows, int stride) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < HeadSize / 4; ++i) {
      const int depth = i / 4;
      const float* pair = rows + (lane / 4 + i % 2 * 8) * stride + depth / 2 * 32 + lane % 4 * 8 +
                          depth % 2 * 4 + i % 4 / 2 * 2;
      squares_[depth][i % 4] = packed_pair(pair[0], pair[1]);
    }
  }

  template <typename Keys>
  __device__ void multiply_keys(const Keys& keys, int first,
                                Accumulator<kProbedKeys>& products) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int across = 0; across < kProbedKeys / 16; ++across) {
#pragma unroll
      for (int part = 0; part < HeadSize / 32; ++part) {
        const int key = first + 16 * across + lane / 4;
        const uint4 upper = keys.chunk(key, 32 * part + lane % 4 * 8);
        const uint4 lower = keys.chunk(key + 8, 32 * part + lane % 4 * 8);
        multiply(products, across, squares_[2 * part], {upper.x, upper.y, lower.x, lower.y});
        multiply(products, across, squares_[2 * part + 1], {upper.z, upper.w, lower.z, lower.w});
      }
    }
  }

 private:
  unsigned squares_[HeadSize / 16][4];
};

template <typename Element, int HeadSize>
__global__ void __launch_bounds__(kSamples * 2) probe_kernel(ProbeKeys args) {
  const int head = blockIdx.y;
  const int first_sample = threadIdx.x / 32 * 16;
  using Product = std::conditional_t<std::is_same_v<Element, float>, float, __nv_bfloat16>;
  const Samples<Product, HeadSize> samples(
      args.samples + (first_sample * args.heads + head) * HeadSize, args.heads * HeadSize);
  const int end = min(args.blocks, (blockIdx.x + 1) * kProbedBlocks);
  for (int index = blockIdx.x * kProbedBlocks; index < end; ++index) {
    const KeyBlock block = args.keys[head * args.blocks + index];
    const ProbedKeys<Element, HeadSize> keys(args.tiles, block.tile);
    OnlineSoftmax<HeadSize> softmax;
    for (int first = 0; first < block.length; first += kProbedKeys) {
      Accumulator<kProbedKeys> products;
      products.clear();
      samples.multiply_keys(keys, first, products);
      if (block.length - first < kProbedKeys) softmax.mask_tail(products, block.length - first, 1);
      float rescale[2];
      softmax.weigh(products, rescale);
    }
    Accumulator<HeadSize> unused;
    unused.clear();
    softmax.finish(unused, args.log_sums + (index * args.heads + head) * kSamples + first_sample);
  }
}

/// One thread block for each head and candidate, eight threads a sample.
__global__ void __launch_bounds__(kSamples * 8) kept_mass_kernel(MeasureKeptMass args) {
  __shared__ unsigned kept;
  if (threadIdx.x == 0) kept = 0;
  __syncthreads();
  const int head = blockIdx.x;
  const int sample = threadIdx.x / 8;
  const int lane = threadIdx.x % 8;
  const auto log_sum = [&](int b) {
    return args.log_sums[(b * args.heads + head) * kSamples + sample];
  };
  float largest = -INFINITY;
  for (int b = lane; b < args.blocks; b += 8) largest = fmaxf(largest, log_sum(b));
  largest = reduce(largest, 8, Largest());
  float total = 0;
  for (int b = lane; b < args.blocks; b += 8) total += exp2f(log_sum(b) - largest);
  const float scale = kWholeMass / reduce(total, 8, Sum());
  const std::uint8_t* is_kept = args.is_kept + (blockIdx.y * kSamples + sample) * args.blocks;
  unsigned mine = 0;
  for (int b = lane; b < args.blocks; b += 8)
    mine += is_kept[b] * __float2uint_rn(exp2f(log_sum(b) - largest) * scale);
  atomicAdd(&kept, mine);
  __syncthreads();
  if (threadIdx.x != 0) return;
  args.kept_mass[blockIdx.y * args.heads + head] =
      static_cast<float>(kept) / (kWholeMass * kSamples);
}

/// How far each score of a row falls short of its best. A whole warp works on it.
class Gaps {
 public:
  __device__ Gaps(const BlockScores& scored, int row, int head)
      : scores_(scored.of(row, head)), blocks_(scored.blocks) {
    for (int b = threadIdx.x % 32; b < blocks_; b += 32) best_ = fmaxf(best_, scores_[b]);
    best_ = reduce(best_, 32, Largest());
  }

  /// A NaN's is 0, so that its block is kept and the fault shows.
  __device__ float operator[](int column) const { return fmaxf(best_ - scores_[column], 0); }

  __device__ float widest_of(int count) const {
    return smallest(static_cast<float>(count), [](float) { return 1.0F; });
  }

  __device__ float widest_for_mass(float share) const {
    const auto weight = [](float gap) { return exp2_fast(-gap * kLog2E); };
    return smallest(share * sum_within(INFINITY, weight), weight);
  }

 private:
  template <typename Weight>
  __device__ float sum_within(float widest, Weight weight) const {
    float sum = 0;
    for (int b = threadIdx.x % 32; b < blocks_; b += 32) {
      const float gap = (*this)[b];
      sum += gap <= widest ? weight(gap) : 0;
    }
    return reduce(sum, 32, Sum());
  }

  /// The smallest gap at which the weights of the blocks within it reach `wanted`. Bisects the bits
  /// of the gap, which are ordered as the values are, so that nothing has to be sorted.
  template <typename Weight>
  __device__ float smallest(float wanted, Weight weight) const {
    unsigned low = 0;
    unsigned high = __float_as_uint(INFINITY);
    while (low < high) {
      const unsigned middle = (low + high) / 2;
      if (sum_within(__uint_as_float(middle), weight) >= wanted) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return __uint_as_float(low);
  }

  const float* scores_;
  int blocks_;
  float best_ = -INFINITY;
};

/// One warp for each head of each row.
__global__ void select_kernel(SelectBlocks args) {
  const BlockScores& scored = args.scored;
  const int index = blockIdx.x * kWarps + threadIdx.x / 32;
  if (index >= scored.rows * scored.heads) return;
  const int row = index / scored.heads;
  const int head = index % scored.heads;
  const int lane = threadIdx.x % 32;
  const Gaps gaps(scored, row, head);
  const float widest = args.selection == Selection::top_k ? gaps.widest_of(args.count_for(head))
                                                          : gaps.widest_for_mass(args.amount);
  auto* words = reinterpret_cast<unsigned*>(args.mask + std::int64_t{index} * args.row_words);
  for (int word = 0; word < 2 * args.row_words; ++word) {
    const int block = 32 * word + lane;
    const bool keep = block < scored.blocks && (gaps[scored.column_of_block[block]] <= widest ||
                                                scored.is_exact(row, block));
    const unsigned bits = __ballot_sync(kWholeWarp, keep);
    if (lane == 0) words[word] = bits;
  }
}

/// One thread block for each head of each sample, and a warp for each budget that skips blocks.
__global__ void find_budgets_kernel(const __grid_constant__ FindBudgets args) {
  __shared__ float widest[kBudgets - 1];
  const BlockScores& scored = args.scored;
  const int row = args.sample_rows[blockIdx.x / scored.heads];
  const Gaps gaps(scored, row, blockIdx.x % scored.heads);
  const float mine = gaps.widest_of(args.budgets.counts[threadIdx.x / 32]);
  if (threadIdx.x % 32 == 0) widest[threadIdx.x / 32] = mine;
  __syncthreads();
  for (int block = threadIdx.x; block < scored.blocks; block += blockDim.x) {
    const int column = scored.column_of_block[block];
    int too_small = 0;
    for (const float gap : widest) too_small += gaps[column] > gap ? 1 : 0;
    args.first_budgets[std::int64_t{blockIdx.x} * scored.blocks + column] =
        static_cast<std::uint8_t>(scored.is_exact(row, block) ? 0 : too_small);
  }
}

}  // namespace

void average_rows(const AverageRows& args, cudaStream_t stream) {
  if (args.range_count == 0) return;
  const bool narrow = args.tiles.head_size == 64;
  const auto kernel =
      args.tiles.int8_inputs != nullptr
          ? (narrow ? average_int8_kernel<64> : average_int8_kernel<128>)
      : args.tiles.type == DType::f32
          ? (narrow ? average_kernel<float, 64> : average_kernel<float, 128>)
          : (narrow ? average_kernel<__nv_bfloat16, 64> : average_kernel<__nv_bfloat16, 128>);
  kernel<<<blocks_for(args.range_count, kWarps), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the pooling kernel");
}

void probe_keys(const ProbeKeys& args, cudaStream_t stream) {
  if (args.blocks == 0) return;
  const bool narrow = args.tiles.head_size == 64;
  const auto kernel =
      args.tiles.int8_inputs != nullptr
          ? (narrow ? probe_kernel<std::int8_t, 64> : probe_kernel<std::int8_t, 128>)
      : args.tiles.type == DType::f32
          ? (narrow ? probe_kernel<float, 64> : probe_kernel<float, 128>)
          : (narrow ? probe_kernel<__nv_bfloat16, 64> : probe_kernel<__nv_bfloat16, 128>);
  kernel<<<dim3(blocks_for(args.blocks, kProbedBlocks), args.heads), kSamples * 2, 0, stream>>>(
      args);
  check(cudaGetLastError(), "starting the probing kernel");
}

void measure_kept_mass(const MeasureKeptMass& args, cudaStream_t stream) {
  kept_mass_kernel<<<dim3(args.heads, args.candidates), kSamples * 8, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that measures masks");
}

void select_blocks(const SelectBlocks& args, cudaStream_t stream) {
  const int rows = args.scored.rows * args.scored.heads;
  if (rows == 0) return;
  select_kernel<<<blocks_for(rows, kWarps), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the selection kernel");
}

void find_budgets(const FindBudgets& args, cudaStream_t stream) {
  if (args.samples == 0) return;
  find_budgets_kernel<<<args.samples * args.scored.heads, 32 * (kBudgets - 1), 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that ranks the samples' blocks");
}

}  // namespace sparsp::kernels::cuda
