#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_rounding.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

// Eight lanes hold 256 columns, each the same chunk of every 64. So of a column's four digits in
// base 4, the first, the last and half of the second are rotated without a shuffle.
constexpr int kChunks = 4;
constexpr int kChunkStride = 64;
constexpr int kMostThreads = 1024;
constexpr int kMostNormThreads = 512;
using Chunks = Chunk<kWide>[kChunks];

/// ConvRot's 4x4 matrix.
__device__ void rotate_four(float& a, float& b, float& c, float& d) {
  const float sum = (a + b) + (c + d);
  const float before[4] = {a, b, c, d};
  a = fmaf(before[3], -2, sum);
  b = fmaf(before[2], -2, sum);
  c = fmaf(before[1], -2, sum);
  d = fmaf(before[0], -2, sum);
}

/// Across lanes, each of four values becomes its own pair's sum plus the other pair's difference.
__device__ void rotate_64(Chunk<kWide>& x) {
  rotate_four(x[0], x[1], x[2], x[3]);
  rotate_four(x[4], x[5], x[6], x[7]);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float sum = x[i] + x[i + 4];
    const float difference = __shfl_xor_sync(kWholeWarp, x[i] - x[i + 4], 1);
    x[i] = sum + difference;
    x[i + 4] = sum - difference;
  }
#pragma unroll
  for (int i = 0; i < kWide; ++i) {
    const float partner = __shfl_xor_sync(kWholeWarp, x[i], 2);
    x[i] = x[i] + partner + __shfl_xor_sync(kWholeWarp, x[i] - partner, 4);
  }
}

/// Returns the factor that makes the rotation orthonormal.
__device__ float rotate(Chunks& x, ConvRot rotation) {
  if (rotation == ConvRot::none) return 1;
#pragma unroll
  for (auto& chunk : x) rotate_64(chunk);
  if (rotation == ConvRot::group_64) return 0.125F;
#pragma unroll
  for (int i = 0; i < kWide; ++i) rotate_four(x[0][i], x[1][i], x[2][i], x[3][i]);
  return 0.0625F;
}

/// All threads of the block call. Each `Use` has its own shared memory, which spares a barrier.
template <int Use, typename Combine>
__device__ float reduce_row(float value, Combine combine) {
  __shared__ float of_warp[kMostThreads / 32];
  value = reduce(value, 32, combine);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  const unsigned warp = threadIdx.x % 32;
  return reduce(warp < blockDim.x / 32 ? of_warp[warp] : 0, 32, combine);
}

/// One thread block a row, which is read once and stays in registers. Past its end are zeros.
template <typename Element>
class Row {
 public:
  __device__ explicit Row(const Matrix& input) : columns_(static_cast<int>(input.columns)) {
    read(input, chunks_);
  }

  __device__ void apply_gelu(int first_column) {
    each([=](Chunk<kWide>& chunk, int c) {
      if (column_of(c) < first_column) return;
#pragma unroll
      for (int i = 0; i < kWide; ++i) chunk[i] = tanh_gelu(chunk[i]);
    });
  }

  __device__ void apply_gates(const Matrix& matrix) {
    Piece gates[kChunks];
    fetch(matrix, gates);
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      const auto gate = load<kWide>(gates[c].values);
#pragma unroll
      for (int i = 0; i < kWide; ++i) chunks_[c][i] *= silu(gate[i]);
    }
  }

  __device__ void add_update(const Normalize& args, std::int64_t set) {
    Chunks updates;
    read(args.update, updates);
    each([&](Chunk<kWide>& chunk, int c) {
      if (args.gate != nullptr) {
        const auto gate = load<kWide>(args.gate + set + column_of(c));
#pragma unroll
        for (int i = 0; i < kWide; ++i) updates[c][i] *= gate[i];
      }
#pragma unroll
      for (int i = 0; i < kWide; ++i) chunk[i] += updates[c][i];
    });
    each([&](Chunk<kWide>& chunk, int c) { store(chunk, start_in(args.input) + column_of(c)); });
  }

  __device__ void normalize(const Normalize& args, std::int64_t set) {
    const float centre = args.subtract_mean ? mean<0>([](float x) { return x; }) : 0;
    const float scale =
        rsqrtf(mean<1>([=](float x) { return (x - centre) * (x - centre); }) + args.epsilon);
    each([&](Chunk<kWide>& chunk, int c) {
      const auto weights = load<kWide>(args.weight + set + column_of(c));
      const auto bias =
          args.bias != nullptr ? load<kWide>(args.bias + set + column_of(c)) : Chunk<kWide>{};
#pragma unroll
      for (int i = 0; i < kWide; ++i) chunk[i] = (chunk[i] - centre) * scale * weights[i] + bias[i];
      if (!args.silu) return;
#pragma unroll
      for (int i = 0; i < kWide; ++i) chunk[i] = silu(chunk[i]);
    });
  }

  __device__ void quantize(const Int8Rows& output, StochasticRounding stochastic = {}) {
    const float factor = rotate(chunks_, output.rotation);
    float largest = 0;
#pragma unroll
    for (const auto& chunk : chunks_) largest = largest_magnitude(chunk, largest);
    const float step = int8_step(reduce_row<2>(largest, LargestMagnitude()));
    if (threadIdx.x == 0) output.scales[blockIdx.x] = step * factor;
    std::int8_t* bytes = output.values + blockIdx.x * output.columns;
    each([&](Chunk<kWide>& chunk, int c) {
      if (stochastic.is_on) {
#pragma unroll
        for (int i = 0; i < kWide; ++i)
          chunk[i] += step * stochastic.noise(blockIdx.x, column_of(c) + i);
      }
      *reinterpret_cast<uint2*>(bytes + column_of(c)) = round_to_steps(chunk, step);
    });
  }

 private:
  using Piece = Stored<Element, kWide>;

  __device__ static int column_of(int chunk) {
    return (threadIdx.x / 8 * kChunks + chunk) * kChunkStride + threadIdx.x % 8 * kWide;
  }

  __device__ static Element* start_in(const Matrix& matrix) {
    return static_cast<Element*>(matrix.data) + blockIdx.x * matrix.stride;
  }

  __device__ void fetch(const Matrix& matrix, Piece (&to)[kChunks]) const {
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      to[c] = {};
      if (column_of(c) < columns_)
        to[c] = *reinterpret_cast<const Piece*>(start_in(matrix) + column_of(c));
    }
  }

  /// All loads are issued before the first conversion waits for one.
  __device__ void read(const Matrix& matrix, Chunks& to) const {
    Piece stored[kChunks];
    fetch(matrix, stored);
#pragma unroll
    for (int c = 0; c < kChunks; ++c) to[c] = load<kWide>(stored[c].values);
  }

  template <typename Visit>
  __device__ void each(Visit visit) {
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      if (column_of(c) < columns_) visit(chunks_[c], c);
    }
  }

  template <int Use, typename Term>
  __device__ float mean(Term term) {
    float sum = 0;
    each([&](Chunk<kWide>& chunk, int) {
#pragma unroll
      for (int i = 0; i < kWide; ++i) sum += term(chunk[i]);
    });
    return reduce_row<Use>(sum, Sum()) / static_cast<float>(columns_);
  }

  int columns_;
  Chunks chunks_;
};

template <typename Element>
__global__ void __launch_bounds__(kMostThreads) quantize_rows_kernel(QuantizeRows args) {
  Row<Element> row(args.input);
  row.apply_gelu(args.first_gelu_column);
  row.quantize(args.output, args.stochastic);
}

template <typename Element>
__global__ void __launch_bounds__(kMostNormThreads) quantize_gated_kernel(QuantizeRows args) {
  Row<Element> row(args.input);
  row.apply_gates(args.gates);
  row.quantize(args.output);
}

template <typename Element>
__global__ void __launch_bounds__(kMostNormThreads)
    normalize_int8_kernel(Normalize args, Int8Rows output) {
  Row<Element> row(args.input);
  const std::int64_t set = args.offset_for(blockIdx.x);
  if (args.update.data != nullptr) row.add_update(args, set);
  row.normalize(args, set);
  row.quantize(output);
}

template <typename... Args>
void launch(void (*kernel)(Args...), unsigned most_threads, const Matrix& input,
            cudaStream_t stream, const Args&... args) {
  if (input.rows == 0) return;
  const unsigned threads = 32 * blocks_for(input.columns, 32 * kChunks * kWide);
  if (threads > most_threads) {
    throw std::runtime_error("rows of " + std::to_string(input.columns) +
                             " values are too wide to be quantised on a GPU");
  }
  kernel<<<static_cast<unsigned>(input.rows), threads, 0, stream>>>(args...);
  check(cudaGetLastError(), "starting the kernel that quantises rows");
}

}  // namespace

void quantize_rows(const QuantizeRows& args, cudaStream_t stream) {
  if (args.gates) {
    launch(args.input.type == DType::f32 ? quantize_gated_kernel<float>
                                         : quantize_gated_kernel<__nv_bfloat16>,
           kMostNormThreads, args.input, stream, args);
    return;
  }
  launch(args.input.type == DType::f32 ? quantize_rows_kernel<float>
                                       : quantize_rows_kernel<__nv_bfloat16>,
         kMostThreads, args.input, stream, args);
}

void normalize_int8(const Normalize& args, const Int8Rows& output, cudaStream_t stream) {
  launch(args.input.type == DType::f32 ? normalize_int8_kernel<float>
                                       : normalize_int8_kernel<__nv_bfloat16>,
         kMostNormThreads, args.input, stream, args, output);
}

}  // namespace sparsp::kernels::cuda
