#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// One thread for each part and channel. GeForce cards are slow in fp64, so it sums only the totals
/// of short runs.
__global__ void sum_parts_kernel(MeasureGroups args) {
  constexpr int kRun = 32;
  const Matrix& input = args.input;
  const std::int64_t index = blockIdx.x * kThreads + threadIdx.x;
  const std::int64_t part = index / input.columns;
  const auto channel = static_cast<int>(index % input.columns);
  const int parts = args.parts();
  if (part >= parts) return;
  const std::int64_t end = input.rows * (part + 1) / parts;
  double sum = 0;
  double squares = 0;
  for (std::int64_t first = input.rows * part / parts; first < end; first += kRun) {
    float run_sum = 0;
    float run_squares = 0;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float x = first + i < end ? load<1>(input, first + i, channel)[0] : 0;
      run_sum += x;
      run_squares += x * x;
    }
    sum += run_sum;
    squares += run_squares;
  }
  args.workspace[2 * part * input.columns + channel] = sum;
  args.workspace[(2 * part + 1) * input.columns + channel] = squares;
}

/// One warp for each group.
__global__ void finish_groups_kernel(MeasureGroups args) {
  const std::int64_t channels = args.input.columns;
  const std::int64_t size = channels / args.groups;
  const std::int64_t first = blockIdx.x * size;
  double sum = 0;
  double squares = 0;
  for (std::int64_t part = threadIdx.x; part < args.parts(); part += warpSize) {
    for (std::int64_t c = first; c < first + size; ++c) {
      sum += args.workspace[2 * part * channels + c];
      squares += args.workspace[(2 * part + 1) * channels + c];
    }
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    squares += __shfl_xor_sync(kWholeWarp, squares, distance);
  }
  for (std::int64_t c = threadIdx.x; c < size; c += warpSize) args.finish(first + c, sum, squares);
}

}  // namespace

void measure_groups(const MeasureGroups& args, cudaStream_t stream) {
  sum_parts_kernel<<<blocks_for(args.parts() * args.input.columns), kThreads, 0, stream>>>(args);
  finish_groups_kernel<<<args.groups, 32, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the group statistics kernels");
}

}  // namespace sparsp::kernels::cuda
