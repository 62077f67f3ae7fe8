#include "kernels/cuda/hadamard.cuh"
#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_rounding.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// One chunk a thread. A tile's chunks fill whole thread blocks.
template <int HeadSize>
__global__ void convert_int8_kernel(ConvertInt8Tiles args) {
  constexpr int kTeam = HeadSize / kWide;
  const TileArray& tiles = args.tiles;
  const OutputTile tile = args.listed[blockIdx.x];
  const int chunks = tiles.block_size * kTeam;
  const int chunk = blockIdx.y * kThreads + threadIdx.x;
  auto* bytes = reinterpret_cast<uint2*>(args.bytes_of(tile));
  float& scale = reinterpret_cast<float*>(bytes + chunks)[chunk / kTeam];
  if (args.output.data != nullptr) {
    auto values = load<kWide>(reinterpret_cast<const std::int8_t*>(bytes + chunk));
    hadamard_transform<HeadSize>(values);
    flip_signs<HeadSize>(values);
#pragma unroll
    for (int i = 0; i < kWide; ++i) values[i] *= scale * hadamard_scale(HeadSize);
    store(values, args.output, std::int64_t{tile.output_block} * tiles.block_size + chunk / kTeam,
          tile.head * HeadSize + chunk % kTeam * kWide);
    return;
  }
  auto values = load<kWide>(tiles.data, tiles.type,
                            (std::int64_t{tile.result_tile} * chunks + chunk) * kWide);
  hadamard_rotate<HeadSize>(values);
  const float step = int8_step(reduce(largest_magnitude(values), kTeam, LargestMagnitude()));
  bytes[chunk] = round_to_steps(values, step);
  if (chunk % kTeam == 0) scale = step * hadamard_scale(HeadSize);
}

}  // namespace

void convert_int8_tiles(const ConvertInt8Tiles& args, cudaStream_t stream) {
  if (args.count == 0) return;
  const TileArray& tiles = args.tiles;
  const dim3 grid(args.count, blocks_for(tiles.block_size * tiles.head_size / kWide));
  const auto kernel = tiles.head_size == 64 ? convert_int8_kernel<64> : convert_int8_kernel<128>;
  kernel<<<grid, kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that converts 8-bit tiles");
}

}  // namespace sparsp::kernels::cuda
