#include "kernels/cuda/head_chunk.cuh"
#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_quantizer.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// One warp a row. A norm over all heads needs this pass first, as a tile sees only one head.
template <typename Element>
__global__ void __launch_bounds__(kThreads) inverse_rms_kernel(PackInt8Tiles args) {
  const std::int64_t row = std::int64_t{blockIdx.x} * (kThreads / 32) + threadIdx.x / 32;
  const Element* input = static_cast<const Element*>(args.input.data) + row * args.input.stride;
  const int columns = static_cast<int>(args.input.columns);
  float sum = 0;
#pragma unroll 4
  for (int column = threadIdx.x % 32 * kWide; column < columns; column += 32 * kWide) {
    const auto chunk = load<kWide>(input + column);
#pragma unroll
    for (int i = 0; i < kWide; ++i) sum += chunk[i] * chunk[i];
  }
  const float mean = reduce(sum, 32, Sum()) / static_cast<float>(columns);
  if (threadIdx.x % 32 == 0) args.workspace[row] = rsqrtf(mean + args.norm.epsilon);
}

/// All loads are issued before the first conversion waits for one.
template <typename Element, int Rows>
__device__ void load_rows(const Matrix& input, std::int64_t first_row, int column,
                          Chunk<kWide> (&rows)[Rows]) {
  const Element* first =
      static_cast<const Element*>(input.data) + first_row * input.stride + column;
  Stored<Element, kWide> stored[Rows];
#pragma unroll
  for (int row = 0; row < Rows; ++row)
    stored[row] = *reinterpret_cast<const Stored<Element, kWide>*>(first + row * input.stride);
#pragma unroll
  for (int row = 0; row < Rows; ++row) rows[row] = load<kWide>(stored[row].values);
}

template <int HeadSize, int Rows>
__device__ void normalize_and_rope(const PackInt8Tiles& args, std::int64_t first_row, int column,
                                   Chunk<kWide> (&rows)[Rows]) {
  const int channel = column % HeadSize;
  if (args.has_row_norm()) {
    const auto weights = load<kWide>(args.norm.weight + column);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const float scale = args.workspace[first_row + row];
#pragma unroll
      for (int i = 0; i < kWide; ++i) rows[row][i] = rows[row][i] * scale * weights[i];
    }
  } else if (args.norm.weight != nullptr) {
#pragma unroll
    for (auto& row : rows) normalize_head(row, args.norm, HeadSize, channel);
  }
  const auto turns = [&](int row) { return args.rotation + (first_row + row) * HeadSize; };
  if (args.pair_distance > 0) {
#pragma unroll
    for (int row = 0; row < Rows; ++row)
      rope_halves(rows[row], turns(row), HeadSize, channel, args.pair_distance);
  } else if (args.rotation != nullptr) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) rope(rows[row], turns(row) + channel);
  }
}

/// One thread block a tile. Neighbours take the heads of one block, so that they share its turns.
template <int HeadSize, int BlockSize>
__global__ void __launch_bounds__(TileQuantizer<HeadSize, BlockSize>::kTileThreads, 2)
    pack_int8_kernel(const __grid_constant__ PackInt8Tiles args) {
  using Quantizer = TileQuantizer<HeadSize, BlockSize>;
  __shared__ typename Quantizer::Shared shared;
  const int heads = static_cast<int>(args.input.columns) / HeadSize;
  const int block = blockIdx.x / heads;
  const int head = blockIdx.x % heads;
  const Quantizer quantizer(args, block, head, shared);
  const std::int64_t first_row = std::int64_t{block} * BlockSize + Quantizer::first_row();
  const int column = head * HeadSize + Quantizer::first_channel();
  typename Quantizer::Rows rows;
  if (args.input.type == DType::f32) {
    load_rows<float>(args.input, first_row, column, rows);
  } else {
    load_rows<__nv_bfloat16>(args.input, first_row, column, rows);
  }
  normalize_and_rope<HeadSize>(args, first_row, column, rows);
  quantizer.quantize(rows);
}

template <int HeadSize, int BlockSize>
void launch(const PackInt8Tiles& args, cudaStream_t stream) {
  const unsigned tiles = blocks_for(args.input.rows, BlockSize) * (args.input.columns / HeadSize);
  pack_int8_kernel<HeadSize, BlockSize>
      <<<tiles, TileQuantizer<HeadSize, BlockSize>::kTileThreads, 0, stream>>>(args);
}

}  // namespace

void pack_int8_tiles(const PackInt8Tiles& args, cudaStream_t stream) {
  if (args.input.rows == 0 || args.input.columns == 0) return;
  if (args.has_row_norm()) {
    const auto kernel = args.input.type == DType::f32 ? inverse_rms_kernel<float>
                                                      : inverse_rms_kernel<__nv_bfloat16>;
    kernel<<<blocks_for(args.input.rows, kThreads / 32), kThreads, 0, stream>>>(args);
  }
  const bool small_blocks = args.format.block_size == 64;
  if (args.format.head_size == 64) {
    small_blocks ? launch<64, 64>(args, stream) : launch<64, 128>(args, stream);
  } else {
    small_blocks ? launch<128, 64>(args, stream) : launch<128, 128>(args, stream);
  }
  check(cudaGetLastError(), "starting the kernel that packs 8-bit tiles");
}

}  // namespace sparsp::kernels::cuda
