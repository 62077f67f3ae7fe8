#include <array>

#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_epilogue.cuh"
#include "kernels/cuda/int8_mma.cuh"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

/// A thread block's tile of the output, as warps down and across with 64 by 64 sums each.
template <int WarpsDown, int WarpsAcross, int Stages>
struct TileShape {
  static constexpr int kWarpSide = 64;
  static constexpr int kWarpsAcross = WarpsAcross;
  static constexpr int kRows = kWarpSide * WarpsDown;
  static constexpr int kColumns = kWarpSide * WarpsAcross;
  static constexpr int kDepth = Int8Rows::kColumnStep;
  static constexpr int kStages = Stages;
  static constexpr int kThreads = 32 * WarpsDown * WarpsAcross;
  static constexpr int kResident = 256 / kThreads;
  static constexpr int kStageBytes = (kRows + kColumns) * kDepth;
  static constexpr int kSharedBytes = Stages * kStageBytes;
};

template <typename Shape>
class TileProduct {
 public:
  __device__ TileProduct(const Int8Matmul& args, unsigned shared) : args_(args), shared_(shared) {}

  /// Starts the tile's first fetches.
  __device__ void begin(int2 corner) {
    aim_fetches(corner);
#pragma unroll
    for (int step = 0; step < kStages - 1; ++step) fetch(step, step < steps());
  }

  /// Calls go_on() once shared memory is free, before the sums are written.
  template <typename GoOn>
  __device__ void finish(int2 corner, GoOn go_on) {
    prefetch_scales<kWarpSide, kWarpSide>(args_, corner.y + warp_row(), corner.x + warp_column());
    Sums sums = {};
    int steps_left = steps();
    Fragments fragments[2];
    await_fetches<kStages - 2>();
    load_fragments(fragments[0], 0, 0);
    // Unrolled over the stages, so that nearly every address is a register plus a constant.
    while (steps_left > 0) {
#pragma unroll
      for (int stage = 0; stage < kStages; ++stage) {
        load_fragments(fragments[1], stage, 1);
        fetch(stage + kStages - 1, steps_left >= kStages);
        multiply(fragments[0], sums);
        await_fetches<kStages - 2>();
        load_fragments(fragments[0], (stage + 1) % kStages, 0);
        multiply(fragments[1], sums);
        if (--steps_left == 0) break;
      }
#pragma unroll
      for (auto& source : sources_) source += kStages * kDepth;
    }
    __syncthreads();
    go_on();
    write_sums(args_, corner.y + warp_row(), corner.x + warp_column(), sums);
  }

 private:
  static constexpr int kWarpSide = Shape::kWarpSide;
  static constexpr int kDepth = Shape::kDepth;
  static constexpr int kStages = Shape::kStages;
  static constexpr int kPieces = kDepth / 16;
  static constexpr int kRowsAtOnce = Shape::kThreads / kPieces;
  static constexpr int kFetches = (Shape::kRows + Shape::kColumns) / kRowsAtOnce;
  static constexpr int kStrips = kWarpSide / 16;
  static constexpr int kGroups = kWarpSide / 8;
  static_assert(kDepth == 64);
  static_assert(Shape::kRows % kRowsAtOnce == 0 && Shape::kColumns % kRowsAtOnce == 0);

  using Sums = int[kStrips][kGroups][4];

  /// Half of a stage's depth.
  struct Fragments {
    uint4 inputs[kStrips];
    uint4 weights[kGroups / 2];
  };

  /// The output channel in a row of shared memory, in the order that write_sums expects.
  __device__ static constexpr int dealt(int row) {
    return row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
  }

  /// Swizzled, so that the same piece of 8 consecutive rows lies in different banks.
  __device__ static unsigned place(int row, int piece) {
    return row * kDepth + 16 * (piece ^ (row * kPieces / 8 % kPieces));
  }

  __device__ int steps() const { return static_cast<int>(args_.input.columns) / kDepth; }
  __device__ static int warp_row() { return threadIdx.x / 32 / Shape::kWarpsAcross * kWarpSide; }
  __device__ static int warp_column() { return threadIdx.x / 32 % Shape::kWarpsAcross * kWarpSide; }

  /// Rows past the end repeat the last, and their sums are dropped.
  __device__ void aim_fetches(int2 corner) {
    const auto source = [](const Int8Rows& operand, int row) {
      return operand.values + min(row, static_cast<int>(operand.rows) - 1) * operand.columns +
             threadIdx.x % kPieces * 16;
    };
#pragma unroll
    for (int i = 0; i < kFetches; ++i) {
      const int row = i * kRowsAtOnce + threadIdx.x / kPieces;
      sources_[i] = i * kRowsAtOnce < Shape::kRows
                        ? source(args_.input, corner.y + row)
                        : source(args_.weight, corner.x + dealt(row - Shape::kRows));
    }
  }

  __device__ void fetch(int step, bool is_wanted) const {
    const unsigned to = shared_ + place(threadIdx.x / kPieces, threadIdx.x % kPieces) +
                        step % kStages * Shape::kStageBytes;
#pragma unroll
    for (int i = 0; i < kFetches; ++i)
      fetch_piece(to + i * kRowsAtOnce * kDepth, sources_[i] + step * kDepth, is_wanted);
    commit_fetches();
  }

  __device__ void load_fragments(Fragments& to, int stage, int half) const {
    const unsigned start = shared_ + stage * Shape::kStageBytes;
    const unsigned input = place(warp_row() + lane_id() % 16, lane_id() / 16);
    const unsigned weight =
        place(Shape::kRows + warp_column() + lane_id() / 16 * 8 + lane_id() % 8, lane_id() / 8 % 2);
#pragma unroll
    for (int i = 0; i < kGroups / 2; ++i)
      to.weights[i] = load_matrices(start + (weight ^ 32 * half) + 16 * i * kDepth);
#pragma unroll
    for (int s = 0; s < kStrips; ++s)
      to.inputs[s] = load_matrices(start + (input ^ 32 * half) + 16 * s * kDepth);
  }

  __device__ static void multiply(const Fragments& from, Sums& sums) {
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        // Back and forth, so that each product shares an operand with the one before.
        const int g = s % 2 == 0 ? i : kGroups - 1 - i;
        const uint4& pair = from.weights[g / 2];
        multiply_bytes(sums[s][g], from.inputs[s], g % 2 == 0 ? pair.x : pair.z,
                       g % 2 == 0 ? pair.y : pair.w);
      }
    }
  }

  const Int8Matmul& args_;
  unsigned shared_;
  const std::int8_t* sources_[kFetches];
};

/// Few, so that little is lost where another kernel holds some of the SMs.
constexpr int kTurns = 4;

/// A thread block takes kTurns tiles, a wave apart, and fetches for each while it writes the last.
template <typename Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    matmul_int8_kernel(const __grid_constant__ Int8Matmul args, int wave) {
  extern __shared__ __align__(128) char shared[];
  const TileOrder<Shape::kRows, Shape::kColumns> order(args);
  TileProduct<Shape> product(args, shared_address(shared));
  int tile = blockIdx.x / wave * wave * kTurns + blockIdx.x % wave;
  const int end = min(order.count(), tile + wave * kTurns);
  if (tile >= end) return;
  int2 corner = order.corner(tile);
  product.begin(corner);
  while (tile < end) {
    product.finish(corner, [&] {
      if ((tile += wave) < end) product.begin(corner = order.corner(tile));
    });
  }
}

template <typename Shape>
void launch(const Int8Matmul& args, int multiprocessors, cudaStream_t stream) {
  static_assert(Shape::kSharedBytes <= kSharedBytesLimit);
  const auto kernel = matmul_int8_kernel<Shape>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             Shape::kSharedBytes),
        "reserving shared memory for a product");
  const int tiles = TileOrder<Shape::kRows, Shape::kColumns>(args).count();
  if (tiles == 0) return;
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, Shape::kThreads,
                                                      Shape::kSharedBytes),
        "sizing a product's wave");
  const int wave = std::min(tiles, multiprocessors * resident);
  kernel<<<wave * blocks_for(tiles, wave * kTurns), Shape::kThreads, Shape::kSharedBytes, stream>>>(
      args, wave);
  check(cudaGetLastError(), "starting the 8-bit product");
}

}  // namespace

void matmul_int8(const Int8Matmul& args, int multiprocessors, cudaStream_t stream, int variant) {
  constexpr std::array kLaunches{launch<TileShape<2, 4, 4>>, launch<TileShape<2, 4, 3>>,
                                 launch<TileShape<4, 2, 3>>, launch<TileShape<2, 2, 3>>};
  static_assert(kLaunches.size() == kInt8MatmulVariants);
  kLaunches.at(variant)(args, multiprocessors, stream);
}

}  // namespace sparsp::kernels::cuda
