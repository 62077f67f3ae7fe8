#include <algorithm>

#include "kernels/cuda/driver.hpp"
#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_epilogue.cuh"
#include "kernels/cuda/int8_wgmma.cuh"

// A cluster of two thread blocks takes tile after tile, one above the other. Each fetches half of
// the weights for both, because L2 could not feed them apart. Two warpgroups take 64 rows each.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kRows = 128;
constexpr int kColumns = 256;
constexpr int kDepth = kPanelRowBytes;
constexpr int kStages = 4;
constexpr int kCluster = 2;
constexpr int kGroups = 2;
constexpr int kGroupRows = kRows / kGroups;
constexpr unsigned kInputBytes = kRows * kDepth;
constexpr unsigned kStageBytes = kInputBytes + kColumns * kDepth;
constexpr unsigned kSwizzleBytes = 1024;
/// write_sums expects the weight's rows dealt within runs of this many.
constexpr int kRun = 32;

using Order = TileOrder<kCluster * kRows, kColumns>;

struct Launch {
  CUtensorMap inputs;
  CUtensorMap weights;
  Int8Matmul args;
};

struct Barriers {
  PhaseBarrier filled[kStages];
  PhaseBarrier freed[kStages];  ///< By the warpgroups of both thread blocks.
};

__device__ int rank_in_cluster() { return blockIdx.x % kCluster; }

__device__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ void arrive_at_rank(const PhaseBarrier& barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier.address()),
      "r"(rank)
      : "memory");
}

__device__ void multicast_weights(unsigned to, const CUtensorMap& map, int depth, int run,
                                  const PhaseBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, 0, 0, 0, %3}], [%4], %5;" ::"r"(to),
      "l"(&map), "r"(depth), "r"(run), "r"(barrier.address()),
      "h"(static_cast<std::uint16_t>((1 << kCluster) - 1))
      : "memory");
}

__device__ void fetch_tiles(const Launch& launch, Barriers& barriers, unsigned stages) {
  const Order order(launch.args);
  const int share = rank_in_cluster() * (kColumns / kCluster);
  RingPosition<kStages> at;
  for (int tile = blockIdx.x / kCluster; tile < order.count(); tile += gridDim.x / kCluster) {
    const int2 corner = order.corner(tile);
    for (int depth = 0; depth < launch.args.input.columns; depth += kDepth, at.advance()) {
      const unsigned stage = stages + at.stage * kStageBytes;
      PhaseBarrier& filled = barriers.filled[at.stage];
      barriers.freed[at.stage].wait(at.parity ^ 1U);
      filled.arrive_and_expect(kStageBytes);
      copy_box(stage, launch.inputs, depth, corner.y + rank_in_cluster() * kRows, filled);
      multicast_weights(stage + kInputBytes + share * kDepth, launch.weights, depth,
                        (corner.x + share) / kRun, filled);
    }
  }
}

__device__ void multiply_tiles(const Int8Matmul& args, Barriers& barriers, unsigned stages,
                               int group) {
  const Order order(args);
  const int thread = threadIdx.x % kWarpgroupThreads;
  const auto release = [&](int stage) {
    if (thread < kCluster) arrive_at_rank(barriers.freed[stage], thread);
  };
  RingPosition<kStages> at;
  for (int tile = blockIdx.x / kCluster; tile < order.count(); tile += gridDim.x / kCluster) {
    const int2 corner = order.corner(tile);
    const int row = corner.y + rank_in_cluster() * kRows + group * kGroupRows + thread / 32 * 16;
    prefetch_scales<16, kColumns>(args, row, corner.x);
    int tile_sums[1][kColumns / 8][4] = {};
    const auto sums = [&](int index) -> auto& { return tile_sums[0][index]; };
    pin_sums<kColumns / 8>(sums);
    int previous = 0;
    for (int depth = 0; depth < args.input.columns; depth += kDepth, at.advance()) {
      const unsigned stage = stages + at.stage * kStageBytes;
      const Operand inputs(stage + group * kGroupRows * kDepth, 0);
      const Operand weights(stage + kInputBytes, 0);
      barriers.filled[at.stage].wait(at.parity);
      begin_products();
#pragma unroll
      for (int i = 0; i < kDepth; i += 32)
        start_wide_byte_product(sums, inputs.at(i), weights.at(i));
      end_products();
      await_products<1>();
      if (depth > 0) release(previous);
      previous = at.stage;
    }
    await_products<0>();
    pin_sums<kColumns / 8>(sums);
    release(previous);
    write_sums(args, row, corner.x, tile_sums);
  }
}

__global__ void __cluster_dims__(kCluster) __launch_bounds__((kGroups + 1) * kWarpgroupThreads, 1)
    matmul_int8_wgmma_kernel(const __grid_constant__ Launch launch) {
  extern __shared__ unsigned char shared[];
  __shared__ Barriers barriers;
  const unsigned stages = (shared_address(shared) + kSwizzleBytes - 1) & ~(kSwizzleBytes - 1);
  if (threadIdx.x < kStages) {
    barriers.filled[threadIdx.x].initialise(1);
    barriers.freed[threadIdx.x].initialise(kCluster * kGroups);
    fence_for_copies();
  }
  sync_cluster();
  const int group = __shfl_sync(kWholeWarp, threadIdx.x / kWarpgroupThreads, 0);
  if (group == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) fetch_tiles(launch, barriers, stages);
    __syncwarp();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply_tiles(launch.args, barriers, stages, group - 1);
  }
  sync_cluster();  // the other thread block may still arrive at this one's barriers
}

template <int Rank>
CUtensorMap map_bytes(std::int8_t* bytes, const cuuint64_t (&sizes)[Rank],
                      const cuuint64_t (&strides)[Rank - 1], const cuuint32_t (&box)[Rank]) {
  static const auto encode = SPARSP_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  CUtensorMap map;
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, Rank, bytes, sizes, strides, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed while describing the operands of an 8-bit product");
  }
  return map;
}

}  // namespace

void matmul_int8_wgmma(const Int8Matmul& args, int multiprocessors, cudaStream_t stream) {
  const int tiles = Order(args).count();
  if (tiles == 0) return;
  const cuuint64_t depth = args.input.columns;
  const cuuint64_t rows = args.input.rows;
  const cuuint64_t runs = args.weight.rows / kRun;
  // The copy engine deals the weight's rows, by reading each run as 4 x 4 pairs, transposed.
  const Launch launch{map_bytes<2>(args.input.values, {depth, rows}, {depth}, {kDepth, kRows}),
                      map_bytes<5>(args.weight.values, {depth, 2, 4, 4, runs},
                                   {depth, 8 * depth, 2 * depth, kRun * depth},
                                   {kDepth, 2, 4, 4, kColumns / kCluster / kRun}),
                      args};
  constexpr unsigned kBytes = kStages * kStageBytes + kSwizzleBytes;
  check(cudaFuncSetAttribute(matmul_int8_wgmma_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             kBytes),
        "reserving shared memory for a product");
  matmul_int8_wgmma_kernel<<<kCluster * std::clamp(multiprocessors / kCluster, 1, tiles),
                             (kGroups + 1) * kWarpgroupThreads, kBytes, stream>>>(launch);
  check(cudaGetLastError(), "starting the 8-bit product");
}

}  // namespace sparsp::kernels::cuda
