#include <cuda_fp8.h>

#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/float8.hpp"

namespace sparsp::kernels::cuda {
namespace {

struct alignas(kWide) Fp8Chunk {
  __nv_fp8x2_e4m3 pairs[kWide / 2];
};

__global__ void convert_kernel(ConvertTiles args, std::size_t fp8_bytes) {
  const TileArray& tiles = args.tiles;
  const std::int64_t tile = args.indices[blockIdx.x];
  const int team = tiles.head_size / kWide;
  const int chunks = tiles.block_size * team;
  auto* fp8 = reinterpret_cast<Fp8Chunk*>(static_cast<char*>(args.fp8) + tile * fp8_bytes);
  auto* scales = reinterpret_cast<float*>(fp8 + chunks);
  for (int chunk = threadIdx.x; chunk < chunks; chunk += kThreads) {
    const std::int64_t place = (tile * chunks + chunk) * kWide;
    Chunk<kWide> values;
    Fp8Chunk rounded;
    if (args.restore) {
      rounded = fp8[chunk];
#pragma unroll
      for (int i = 0; i < kWide; i += 2) {
        const auto pair = static_cast<float2>(rounded.pairs[i / 2]);
        values[i] = pair.x * scales[chunk / team];
        values[i + 1] = pair.y * scales[chunk / team];
      }
      store(values, tiles.data, tiles.type, place);
      continue;
    }
    values = load<kWide>(tiles.data, tiles.type, place);
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kWide; ++i) largest = fmaxf(largest, fabsf(values[i]));
    largest = reduce(largest, team, Largest());
    const float scale = largest > 0 ? largest / Float8::kLargest : 1;
#pragma unroll
    for (int i = 0; i < kWide; i += 2) {
      rounded.pairs[i / 2] = __nv_fp8x2_e4m3(float2{values[i] / scale, values[i + 1] / scale});
    }
    fp8[chunk] = rounded;
    if (chunk % team == 0) scales[chunk / team] = scale;
  }
}

}  // namespace

void convert_tiles(const ConvertTiles& args, cudaStream_t stream) {
  if (args.count == 0) return;
  convert_kernel<<<args.count, kThreads, 0, stream>>>(args, args.tiles.fp8_tile_bytes());
  check(cudaGetLastError(), "starting the FP8 kernel");
}

}  // namespace sparsp::kernels::cuda
