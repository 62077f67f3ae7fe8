#include <mma.h>

#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/summaries.hpp"
#include "kernels/cuda/summary_layout.cuh"
#include "kernels/int8_tiles.hpp"

// Keys and values pass through shared memory in bf16, less their means, for the tensor cores to sum
// their products over the tokens.

namespace sparsp::kernels::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kTokensAtOnce = 64;
constexpr int kPiece = 16;

/// A thread block's part of one head. A warp has two by HeadSize / 32 squares of 16 of the result.
template <typename Element, int HeadSize>
class CovarianceSums {
 public:
  static constexpr int kTeam = 2 * HeadSize;

  __device__ explicit CovarianceSums(const MeasureCovariance& args) : args_(args) {
#pragma unroll
    for (int i = 0; i < 2 * kAcross; ++i) wmma::fill_fragment(sums_[i / kAcross][i % kAcross], 0);
  }

  __device__ void add(int block) {
    __shared__ __align__(32) __nv_bfloat16 keys[kTokensAtOnce * kKeyStride];
    __shared__ __align__(32) __nv_bfloat16 values[kValueRows * kValueStride];
    const KeyBlock place = args_.keys[blockIdx.y * args_.moments.mean_keys.rows + block];
    // In fp32, three products of halves.
    constexpr int kTerms = std::is_same_v<Element, float> ? 3 : 1;
    for (int first = 0; first < place.length; first += kTokensAtOnce) {
      for (int term = 0; term < kTerms; ++term) {
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < 2; ++turn) {
          const int piece = turn * kTeam + threadIdx.x;
          if constexpr (kIsInt8<Element>) {
            stage_int8(block, place, first, piece, keys, values);
          } else {
            stage(args_.moments.mean_keys, block, place, first, piece, term == 1, keys);
            stage(args_.moments.mean_values, block, {place.tile + 1, place.length}, first, piece,
                  term == 2, values);
          }
        }
        __syncthreads();
        multiply(keys, values);
      }
    }
  }

  __device__ void write() const {
    const auto width = static_cast<int>(args_.output.columns);
    float* part =
        args_.workspace + std::int64_t{blockIdx.x} * HeadSize * width + blockIdx.y * HeadSize;
#pragma unroll
    for (int i = 0; i < 2 * kAcross; ++i) {
      wmma::store_matrix_sync(part + first_row(i / kAcross) * width + first_column(i % kAcross),
                              sums_[i / kAcross][i % kAcross], width, wmma::mem_row_major);
    }
  }

 private:
  static constexpr int kAcross = HeadSize / 32;
  static constexpr int kKeyStride = HeadSize + kWide;
  /// 8-bit values lie transposed, and stay so.
  static constexpr int kValueRows = kIsInt8<Element> ? HeadSize : kTokensAtOnce;
  static constexpr int kValueStride = kIsInt8<Element> ? kTokensAtOnce + kWide : kKeyStride;
  using ValueLayout = std::conditional_t<kIsInt8<Element>, wmma::row_major, wmma::col_major>;

  __device__ static int first_row(int i) { return threadIdx.x / 64 * 32 + 16 * i; }
  __device__ static int first_column(int i) {
    return threadIdx.x / 32 % 2 * (HeadSize / 2) + 16 * i;
  }

  __device__ void stage(const Matrix& means, int block, KeyBlock place, int first, int piece,
                        bool is_rest, __nv_bfloat16* to) const {
    const int token = piece / (HeadSize / kPiece);
    const int channel = piece % (HeadSize / kPiece) * kPiece;
    const std::int64_t row = std::int64_t{place.tile} * args_.tiles.block_size + first + token;
    auto values =
        load<kPiece>(static_cast<const Element*>(args_.tiles.data) + row * HeadSize + channel);
    const auto mean = load<kPiece>(means, block, blockIdx.y * HeadSize + channel);
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      values[i] = first + token < place.length ? values[i] - mean[i] : 0;
      if (is_rest) values[i] -= static_cast<float>(static_cast<__nv_bfloat16>(values[i]));
    }
    store(values, to + token * kKeyStride + channel);
  }

  /// Keys lie less their mean, and those past the length are zeros. Their rows take the values'
  /// order.
  __device__ void stage_int8(int block, KeyBlock place, int first, int piece, __nv_bfloat16* keys,
                             __nv_bfloat16* values) const {
    const Int8TileFormat format{args_.tiles.block_size, HeadSize};
    const auto unpack = [&](TileRole role, int token, int channel, float mean, __nv_bfloat16* to) {
      const auto* tile = static_cast<const Element*>(args_.tiles.int8_inputs) +
                         format.start_of(place.tile + (role == TileRole::value ? 1 : 0));
      auto row = load<kPiece>(tile + format.element(role, first + token, channel));
      const float scale =
          *reinterpret_cast<const float*>(tile + format.scale(role, first + token, channel));
#pragma unroll
      for (float& value : row.values) value = value * scale - mean;
      store(row, to);
    };
    const int token = piece / (HeadSize / kPiece);
    const int first_channel = piece % (HeadSize / kPiece) * kPiece;
    unpack(TileRole::key, token, first_channel, 0,
           keys + Int8TileFormat::transposed(token) * kKeyStride + first_channel);
    const int channel = piece / 4;
    unpack(TileRole::value, piece % 4 * 4, channel,
           load<1>(args_.moments.mean_values, block, blockIdx.y * HeadSize + channel)[0],
           values + channel * kValueStride + piece % 4 * kPiece);
  }

  __device__ void multiply(const __nv_bfloat16* keys, const __nv_bfloat16* values) {
#pragma unroll
    for (int token = 0; token < kTokensAtOnce; token += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, __nv_bfloat16, ValueLayout> left[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int at = kIsInt8<Element> ? first_row(i) * kValueStride + token
                                        : token * kValueStride + first_row(i);
        wmma::load_matrix_sync(left[i], values + at, kValueStride);
      }
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        wmma::fragment<wmma::matrix_b, 16, 16, 16, __nv_bfloat16, wmma::row_major> right;
        wmma::load_matrix_sync(right, keys + token * kKeyStride + first_column(j), kKeyStride);
#pragma unroll
        for (int i = 0; i < 2; ++i) wmma::mma_sync(sums_[i][j], left[i], right, sums_[i][j]);
      }
    }
  }

  const MeasureCovariance& args_;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums_[2][kAcross];
};

template <typename Sums>
__global__ void __launch_bounds__(Sums::kTeam, 2)
    sum_products_kernel(const __grid_constant__ MeasureCovariance args) {
  Sums sums(args);
  for (int block = blockIdx.x; block < args.blocks; block += gridDim.x) sums.add(block);
  sums.write();
}

/// One chunk a thread.
template <int HeadSize>
__global__ void join_parts_kernel(MeasureCovariance args) {
  const std::int64_t index = std::int64_t{blockIdx.x * kThreads + threadIdx.x} * kWide;
  const std::int64_t width = args.output.columns;
  Chunk<kWide> sum{};
#pragma unroll
  for (int part = 0; part < MeasureCovariance::kParts; ++part) {
    const auto values = load<kWide>(args.workspace + part * HeadSize * width + index);
#pragma unroll
    for (int i = 0; i < kWide; ++i) sum[i] += values[i] * args.scale;
  }
  if (args.tiles.int8_inputs != nullptr) undo_hadamard<HeadSize>(sum);
  store(sum, args.output, index / width, static_cast<int>(index % width));
}

}  // namespace

void measure_covariance(const MeasureCovariance& args, cudaStream_t stream) {
  for_format_of(args.tiles, [&]<typename Head>(Head* /*type*/) {
    constexpr int kSize = Head::kHeadSize;
    using Sums = CovarianceSums<typename Head::Element, kSize>;
    const dim3 grid(MeasureCovariance::kParts, args.output.columns / kSize);
    sum_products_kernel<Sums><<<grid, Sums::kTeam, 0, stream>>>(args);
    join_parts_kernel<kSize>
        <<<blocks_for(kSize * args.output.columns / kWide), kThreads, 0, stream>>>(args);
  });
  check(cudaGetLastError(), "starting the kernel that measures covariance");
}

}  // namespace sparsp::kernels::cuda
