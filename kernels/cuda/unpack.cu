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

}  // namespace

void unpack(const Unpack& args, cudaStream_t stream) {
  const std::int64_t count = args.output.rows * args.output.columns;
  if (count == 0) return;
  with_encoding<Encoding::e4m3>(args.encoding, [&](auto kind) {
    unpack_kernel<decltype(kind)::value>
        <<<blocks_for(count / kWide), kThreads, 0, stream>>>(args, count);
  });
  check(cudaGetLastError(), "starting the unpacking kernel");
}

}  // namespace sparsp::kernels::cuda
