#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// One thread block a tile.
template <int HeadSize, int BlockSize>
__global__ void __launch_bounds__(kThreads)
    round_kernel(const __nv_bfloat16* tiles, Int8QkTiles rounded) {
  constexpr int kChunks = HeadSize * BlockSize / kWide / kThreads;
  const std::int64_t tile = rounded.fresh[blockIdx.x];
  const auto place = [&](int chunk) {
    return ((tile * kChunks + chunk) * kThreads + threadIdx.x) * kWide;
  };
  Chunk<kWide> values[kChunks];
  float largest = 1e-20F;
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) values[chunk] = load<kWide>(tiles + place(chunk));
#pragma unroll
  for (Chunk<kWide>& chunk : values) {
    hadamard_rotate<HeadSize>(chunk);
#pragma unroll
    for (int i = 0; i < kWide; ++i) largest = fmaxf(largest, fabsf(chunk[i]));
  }
  const float inverse = 127 / reduce(largest, kThreads, Largest());
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
#pragma unroll
    for (int i = 0; i < kWide; ++i) values[chunk][i] = rintf(values[chunk][i] * inverse);
    store(values[chunk], static_cast<std::int8_t*>(rounded.values) + place(chunk));
  }
  if (threadIdx.x == 0) rounded.scales[tile] = rsqrtf(HeadSize) / inverse;
}

}  // namespace

void round_tiles(const SparseAttention& args, cudaStream_t stream) {
  if (args.rounded.fresh_count == 0) return;
  const bool small_blocks = args.tiles.block_size == 64;
  const auto kernel = args.tiles.head_size == 64
                          ? (small_blocks ? round_kernel<64, 64> : round_kernel<64, 128>)
                          : (small_blocks ? round_kernel<128, 64> : round_kernel<128, 128>);
  kernel<<<args.rounded.fresh_count, kThreads, 0, stream>>>(
      static_cast<const __nv_bfloat16*>(args.tiles.data), args.rounded);
  check(cudaGetLastError(), "starting the INT8 kernel");
}

}  // namespace sparsp::kernels::cuda
