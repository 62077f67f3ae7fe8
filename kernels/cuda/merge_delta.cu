#include "kernels/cuda/chunk.cuh"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// A block of the grid takes part of one row.
template <int Width>
__global__ void merge_delta_kernel(MergeDelta args) {
  const int row = static_cast<int>(blockIdx.x);
  const int column = static_cast<int>(blockIdx.y * kThreads + threadIdx.x) * Width;
  if (column >= args.weight.columns) return;
  const MergeDelta::FactorRows rows = args.factor_rows(row);
  const int width = static_cast<int>(args.delta.columns);
  auto delta = load<Width>(args.delta, rows.delta, column % width);
  if (args.is_kronecker) {
    const float factor = load<1>(args.outer, rows.outer, column / width)[0];
#pragma unroll
    for (int i = 0; i < Width; ++i) delta[i] *= factor;
  } else if (args.outer.data != nullptr) {
    const auto factors = load<Width>(args.outer, rows.outer, column);
#pragma unroll
    for (int i = 0; i < Width; ++i) delta[i] *= factors[i];
  }
  auto weight = load<Width>(args.weight, row, column);
  const float row_gain = args.row_gains != nullptr ? args.row_gains[row] : 1;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    const float gain = args.column_gains != nullptr ? args.column_gains[column + i] : row_gain;
    weight[i] = args.merged(weight[i], delta[i], gain);
  }
  store(weight, args.weight, row, column);
}

}  // namespace

void merge_delta(const MergeDelta& args, cudaStream_t stream) {
  if (args.weight.rows == 0) return;
  const bool wide = are_wide({args.weight, args.delta, args.is_kronecker ? Matrix() : args.outer});
  const dim3 grid(static_cast<unsigned>(args.weight.rows),
                  blocks_for(args.weight.columns / (wide ? kWide : 1)));
  const auto kernel = wide ? merge_delta_kernel<kWide> : merge_delta_kernel<1>;
  kernel<<<grid, kThreads, 0, stream>>>(args);
  check(cudaGetLastError(), "starting the kernel that merges an adapter");
}

}  // namespace sparsp::kernels::cuda
