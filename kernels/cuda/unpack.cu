#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

template <Encoding Kind>
__global__ void unpack_kernel(Unpack args, std::int64_t count) {
  constexpr BlockLayout kLayout = layout_of(Kind);
  const std::uint64_t first = (std::uint64_t{blockIdx.x} * kThreads + threadIdx.x) * kWide;
  if (first >= count) return;
  const auto* bytes =
      static_cast<const std::uint8_t*>(args.blocks) + first / kLayout.values * kLayout.bytes;
  Chunk<kWide> chunk;
#pragma unroll
  for (int i = 0; i < kWide; ++i) {
    chunk[i] = args.scale * (kLayout.values == 1
                                 ? EncodedBlock(bytes + i * kLayout.bytes).value<Kind>(0)
                                 : EncodedBlock(bytes).value<Kind>(first % kLayout.values + i));
  }
  store(chunk, args.output.data, args.output.type, first);
}

/// The Hadamard transform, not normalised, of groups that lie across neighbouring lanes. Each pass
/// takes one digit of the column in base 4: a value becomes the sum of the four that differ only in
/// that digit, less twice the one with both of its bits flipped.
__device__ void rotate_groups(Chunk<kWide>& x, int group) {
  static_assert(kWide == 8 && kLargestRotationGroup == 32 * kWide);
  const auto of_lane = [](float value, int flipped) {
    return __shfl_xor_sync(kWholeWarp, value, flipped);
  };
  if (group < 4) return;
  Chunk<kWide> y;
#pragma unroll
  for (int i = 0; i < kWide; ++i) y[i] = (x[i] + x[i ^ 1]) + (x[i ^ 2] - x[i ^ 3]);
#pragma unroll
  for (int i = 0; i < kWide; ++i)
    x[i] = group < 16 ? y[i] : (y[i] + y[i ^ 4]) + of_lane(y[i] - y[i ^ 4], 1);
  for (int lanes = 2; lanes * kWide < group; lanes *= 4) {
#pragma unroll
    for (int i = 0; i < kWide; ++i) {
      const float neighbour = of_lane(x[i], lanes);
      x[i] = (x[i] + neighbour) + of_lane(x[i] - neighbour, 2 * lanes);
    }
  }
}

template <Encoding Kind>
__global__ void unpack_by_row_kernel(Unpack args) {
  // 32-bit division is several times faster, and a weight never has 2^32 chunks.
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const unsigned row = index / static_cast<unsigned>(args.output.columns / kWide);
  const std::int64_t first = std::int64_t{index} * kWide;
  // Lanes past the end stay for the shuffles.
  const bool is_inside = row < args.output.rows;
  const auto* bytes = static_cast<const std::uint8_t*>(args.blocks) + first;
  Chunk<kWide> chunk;
#pragma unroll
  for (int i = 0; i < kWide; ++i) chunk[i] = is_inside ? EncodedBlock(bytes + i).value<Kind>(0) : 0;
  rotate_groups(chunk, args.rotation_group);
  if (!is_inside) return;
  float factor = args.scale / sqrtf(static_cast<float>(args.rotation_group));
  if (args.row_scales != nullptr) factor *= args.row_scales[row];
#pragma unroll
  for (int i = 0; i < kWide; ++i) chunk[i] *= factor;
  store(chunk, args.output.data, args.output.type, first);
}

}  // namespace

void unpack(const Unpack& args, cudaStream_t stream) {
  const std::int64_t count = args.output.rows * args.output.columns;
  if (count == 0) return;
  const unsigned blocks = blocks_for(count / kWide);
  with_encoding<Encoding::e4m3>(args.encoding, [&](auto kind) {
    constexpr Encoding kKind = decltype(kind)::value;
    if constexpr (layout_of(kKind).values == 1) {
      if (args.row_scales != nullptr || args.rotation_group > 1) {
        unpack_by_row_kernel<kKind><<<blocks, kThreads, 0, stream>>>(args);
        return;
      }
    }
    unpack_kernel<kKind><<<blocks, kThreads, 0, stream>>>(args, count);
  });
  check(cudaGetLastError(), "starting the unpacking kernel");
}

}  // namespace sparsp::kernels::cuda
