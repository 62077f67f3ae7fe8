#include <cmath>

#include "kernels/cuda/head_chunk.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

// A row is read once and stays in the registers of a team of threads, this many chunks each.
constexpr int kChunksPerThread = 3;

template <int Width>
class Row {
 public:
  __device__ Row(const Matrix& shape, int team)
      : index(std::int64_t{blockIdx.x} * (blockDim.x / team) + threadIdx.x / team),
        team_(team),
        columns_(index < shape.rows ? static_cast<int>(shape.columns) : 0) {}

  /// Calls visit(chunk, first column) on this thread's share of the row.
  template <typename Visit>
  __device__ void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      const int column = (i * team_ + (threadIdx.x & (team_ - 1))) * Width;
      if (column < columns_) visit(chunks_[i], column);
    }
  }

  template <typename Term>
  __device__ float mean(Term term) {
    float sum = 0;
    each([&](Chunk<Width>& chunk, int) {
#pragma unroll
      for (int i = 0; i < Width; ++i) sum += term(chunk[i]);
    });
    return reduce(sum, team_, Sum()) / static_cast<float>(columns_);
  }

  __device__ void normalize(const float* weight, float epsilon, bool subtract_mean) {
    const float centre = subtract_mean ? mean([](float x) { return x; }) : 0;
    const float scale =
        rsqrtf(mean([=](float x) { return (x - centre) * (x - centre); }) + epsilon);
    each([&](Chunk<Width>& chunk, int column) {
      const auto weights = load<Width>(weight + column);
#pragma unroll
      for (int i = 0; i < Width; ++i) chunk[i] = (chunk[i] - centre) * scale * weights[i];
    });
  }

  const std::int64_t index;

 private:
  int team_;
  int columns_;
  Chunk<Width> chunks_[kChunksPerThread];
};

template <typename Element>
__device__ Element* row_of(const Matrix& matrix, std::int64_t row) {
  return static_cast<Element*>(matrix.data) + row * matrix.stride;
}

template <typename Element, int Width>
__global__ void __launch_bounds__(kLargestTeam) normalize_kernel(Normalize args, int team) {
  Row<Width> row(args.input, team);
  const std::int64_t set = row.index < args.input.rows ? args.offset_for(row.index) : 0;
  Element* input = row_of<Element>(args.input, row.index);
  row.each([&](Chunk<Width>& chunk, int column) { chunk = load<Width>(input + column); });
  if (args.update.data != nullptr) {
    row.each([&](Chunk<Width>& chunk, int column) {
      auto update = load<Width>(row_of<Element>(args.update, row.index) + column);
      if (args.gate != nullptr) {
        const auto gate = load<Width>(args.gate + set + column);
#pragma unroll
        for (int i = 0; i < Width; ++i) update[i] *= gate[i];
      }
#pragma unroll
      for (int i = 0; i < Width; ++i) chunk[i] += update[i];
    });
    row.each([&](Chunk<Width>& chunk, int column) { store(chunk, input + column); });
  }
  row.normalize(args.weight + set, args.epsilon, args.subtract_mean);
  row.each([&](Chunk<Width>& chunk, int column) {
    if (args.bias != nullptr) {
      const auto bias = load<Width>(args.bias + set + column);
#pragma unroll
      for (int i = 0; i < Width; ++i) chunk[i] += bias[i];
    }
    if (args.silu) {
#pragma unroll
      for (int i = 0; i < Width; ++i) chunk[i] = silu(chunk[i]);
    }
    store(chunk, args.output, row.index, column);
  });
}

template <typename Element, bool IsPerHead>
__global__ void __launch_bounds__(kLargestTeam) pack_kernel(PackTiles args, int team) {
  Row<kWide> row(args.input, team);
  const Element* input = row_of<Element>(args.input, row.index);
  row.each([&](Chunk<kWide>& chunk, int column) { chunk = load<kWide>(input + column); });
  const HeadNorm& norm = args.norm;
  if (norm.weight != nullptr && !IsPerHead) row.normalize(norm.weight, norm.epsilon, false);

  const int head_size = args.tiles.head_size;
  const int block_size = args.tiles.block_size;
  const int head_bits = __ffs(head_size) - 1;
  const std::int64_t block = row.index >> (__ffs(block_size) - 1);
  const std::int32_t* destinations = args.destinations + block * args.destination_stride;
  row.each([&](Chunk<kWide>& chunk, int column) {
    const int channel = column & (head_size - 1);
    if constexpr (IsPerHead) normalize_head(chunk, norm, head_size, channel);
    if (args.pair_distance > 0) {
      rope_halves(chunk, args.rotation + row.index * head_size, head_size, channel,
                  args.pair_distance);
    } else if (args.rotation != nullptr) {
      rope(chunk, args.rotation + row.index * head_size + channel);
    }
    const std::int64_t tile = destinations[column >> head_bits] + args.destination_offset;
    const std::int64_t tile_row = tile * block_size + (row.index & (block_size - 1));
    store(chunk, static_cast<Element*>(args.tiles.data) + tile_row * head_size + channel);
  });
}

__global__ void softmax_kernel(Softmax args) {
  const std::int64_t row = blockIdx.x;
  const int columns = static_cast<int>(args.logits.columns);
  const auto logit = [&](int column) {
    const float bias = args.distance_bias != nullptr ? args.distance_bias[column - row] : 0;
    return row_of<float>(args.logits, row)[column] + bias;
  };
  float largest = -INFINITY;
  for (int c = threadIdx.x; c < columns; c += kThreads) largest = fmaxf(largest, logit(c));
  largest = reduce(largest, kThreads, Largest());
  float sum = 0;
  for (int c = threadIdx.x; c < columns; c += kThreads) sum += __expf(logit(c) - largest);
  const float scale = 1 / reduce(sum, kThreads, Sum());
  for (int c = threadIdx.x; c < columns; c += kThreads) {
    store(Chunk<1>{__expf(logit(c) - largest) * scale}, args.output, row, c);
  }
}

template <typename Args>
void launch_teams(void (*kernel)(Args, int), const Args& args, int width, cudaStream_t stream,
                  int team = 1) {
  if (args.input.rows == 0) return;
  while (std::int64_t{team} * kChunksPerThread * width < args.input.columns) team *= 2;
  if (team > kLargestTeam) {
    throw std::runtime_error("rows of " + std::to_string(args.input.columns) +
                             " values are too wide for the CUDA norm kernels");
  }
  const int threads = max(team, kThreads);
  kernel<<<blocks_for(args.input.rows, threads / team), threads, 0, stream>>>(args, team);
  check(cudaGetLastError(), "starting a norm kernel");
}

template <int Width>
void normalize_as(const Normalize& args, cudaStream_t stream) {
  launch_teams(args.input.type == DType::f32 ? normalize_kernel<float, Width>
                                             : normalize_kernel<__nv_bfloat16, Width>,
               args, Width, stream);
}

}  // namespace

void normalize(const Normalize& args, cudaStream_t stream) {
  if (are_wide({args.input, args.output, args.update})) {
    normalize_as<kWide>(args, stream);
  } else {
    normalize_as<1>(args, stream);
  }
}

void pack_tiles(const PackTiles& args, cudaStream_t stream) {
  const bool is_fp32 = args.input.type == DType::f32;
  const auto kernel =
      args.norm.is_per_head
          ? (is_fp32 ? pack_kernel<float, true> : pack_kernel<__nv_bfloat16, true>)
          : (is_fp32 ? pack_kernel<float, false> : pack_kernel<__nv_bfloat16, false>);
  launch_teams(kernel, args, kWide, stream, args.tiles.head_size / kWide);
}

void softmax(const Softmax& args, cudaStream_t stream) {
  softmax_kernel<<<static_cast<unsigned>(args.logits.rows), kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the softmax kernel");
}

}  // namespace sparsp::kernels::cuda
