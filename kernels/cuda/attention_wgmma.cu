#include <algorithm>

#include "kernels/cuda/attention.hpp"
#include "kernels/cuda/driver.hpp"
#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/shared_rows.cuh"

// One thread block stays on each multiprocessor, and draws task after task. One of its threads
// fetches tiles ahead; two warpgroups take 64 queries each, and turns at the tensor cores.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kSide = kWgmmaTileSide;
constexpr int kGroups = 2;
constexpr int kGroupRows = kSide / kGroups;
constexpr int kComputingThreads = kGroups * kWarpgroupThreads;
constexpr unsigned kTileBytes = kSide * kSide * sizeof(__nv_bfloat16);
constexpr unsigned kSwizzleBytes = 1024;

/// Two tiles of shared memory that are filled and used in turn, each with a note on what it holds.
template <typename Note>
struct Slots {
  PhaseBarrier filled[2];
  PhaseBarrier freed[2];
  Note notes[2];

  __device__ void initialise() {
    for (int slot = 0; slot < 2; ++slot) {
      filled[slot].initialise(1);
      freed[slot].initialise(kComputingThreads / 32);
    }
  }

  /// Waits until the slot of this turn is free, and announces a tile.
  __device__ PhaseBarrier& claim(unsigned turn, const Note& note, unsigned bytes = kTileBytes) {
    freed[turn % 2].wait((turn / 2 + 1) % 2);
    notes[turn % 2] = note;
    filled[turn % 2].arrive_and_expect(bytes);
    return filled[turn % 2];
  }

  __device__ const Note& await(unsigned turn) {
    filled[turn % 2].wait(turn / 2 % 2);
    return notes[turn % 2];
  }

  __device__ void release(unsigned turn) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) freed[turn % 2].arrive();
  }
};

enum class Work : int { none_left, no_keys, keys };

struct TaskNote {
  AttentionTask task;
  Work work;
};

struct KeyNote {
  int length : 14;
  int last_key_copies : 16;
  unsigned is_last : 1;
};

struct NoNote {};

struct Mailbox {
  Slots<TaskNote> queries;
  Slots<KeyNote> keys;
  Slots<NoNote> values;
};

struct TileAddresses {
  static constexpr unsigned kBytes = 6 * kTileBytes;

  unsigned base;

  __device__ unsigned queries(unsigned turn) const { return base + turn % 2 * kTileBytes; }
  __device__ unsigned keys(unsigned turn) const { return queries(turn) + 2 * kTileBytes; }
  __device__ unsigned values(unsigned turn) const { return queries(turn) + 4 * kTileBytes; }
};

struct Launch {
  CUtensorMap query_map;  ///< Boxes of one warpgroup's rows.
  CUtensorMap key_map;
  SparseAttention args;
  unsigned* tickets;
};

template <int Rows>
__device__ void fetch_tile(unsigned to, const CUtensorMap& map, int tile, PhaseBarrier& barrier) {
#pragma unroll
  for (int row = 0; row < kSide; row += Rows) {
#pragma unroll
    for (int column = 0; column < kSide; column += kPanelColumns) {
      copy_box(to + (row * kSide + column * Rows) * sizeof(__nv_bfloat16), map, column,
               tile * kSide + row, barrier);
    }
  }
}

__device__ void fetch_tasks(const Launch& launch, Mailbox& mail, TileAddresses tiles) {
  const SparseAttention& args = launch.args;
  // Each thread block draws one ticket too many, and the last of those resets the counter.
  const unsigned last_ticket = args.task_count + gridDim.x - 1;
  unsigned ticket = atomicInc(launch.tickets, last_ticket);
  unsigned task_turn = 0;
  for (unsigned turn = 0; ticket < args.task_count; ++task_turn) {
    const AttentionTask task = args.tasks[ticket];
    KeyCursor cursor(args, task);
    KeyBlock block = cursor.next(args);
    fetch_tile<kGroupRows>(
        tiles.queries(task_turn), launch.query_map, task.query_tile,
        mail.queries.claim(task_turn, {task, block.length > 0 ? Work::keys : Work::no_keys}));
    if (block.length == 0) ticket = atomicInc(launch.tickets, last_ticket);
    for (; block.length > 0; ++turn) {
      const KeyBlock following = cursor.next(args);
      const bool is_last = following.length == 0;
      if (is_last) ticket = atomicInc(launch.tickets, last_ticket);
      fetch_tile<kSide>(tiles.keys(turn), launch.key_map, block.tile,
                        mail.keys.claim(turn, {block.length, block.last_key_copies, is_last}));
      fetch_tile<kSide>(tiles.values(turn), launch.key_map, block.tile + 1,
                        mail.values.claim(turn, {}));
      block = following;
    }
  }
  mail.queries.claim(task_turn, {{}, Work::none_left}, 0);
}

class Warpgroup {
 public:
  __device__ Warpgroup(const SparseAttention& args, Mailbox& mail, TileAddresses tiles, int group)
      : args_(args), mail_(mail), tiles_(tiles), group_(group) {}

  __device__ void run() {
    if (group_ == 1) pass_turn();
    const int first_row = group_ * kGroupRows + threadIdx.x % kWarpgroupThreads / 32 * 16;
    for (unsigned turn = 0;; ++turn) {
      const TaskNote& note = mail_.queries.await(turn);
      const auto work = static_cast<Work>(uniform(static_cast<int>(note.work)));
      if (work == Work::none_left) return;
      softmax_ = {};
      result_.clear();
      if (note.task.resume_tile >= 0) {
        softmax_.resume(args_.tiles, std::int64_t{note.task.resume_tile} * kSide + first_row,
                        result_);
      }
      if (work == Work::keys) attend(tiles_.queries(turn) + group_ * (kTileBytes / kGroups));
      meet_at(kDoneBarrier + group_, kWarpgroupThreads);  // the queries are now dead
      write_strip(args_, note.task, first_row, softmax_, result_, {tiles_.queries(turn)});
      fence_for_copies();
      mail_.queries.release(turn);
    }
  }

 private:
  static constexpr int kTurnBarrier = 1;
  static constexpr int kDoneBarrier = kTurnBarrier + kGroups;
  using Products = Accumulator<kSide>;

  __device__ void await_turn() const { meet_at(kTurnBarrier + group_, kComputingThreads); }
  __device__ void pass_turn() const { signal_at(kTurnBarrier + 1 - group_, kComputingThreads); }

  /// The softmax of one block of keys runs while the values of the block before are multiplied.
  __device__ void attend(unsigned queries) {
    Products products;
    float rescale[2];
    KeyNote keys = mail_.keys.await(turn_);
    multiply_keys(products, queries);
    await_products<0>();
    bool moved = weigh(products, keys, rescale);
    keep_weights(products, moved, rescale);
    while (uniform(keys.is_last) == 0) {
      keys = mail_.keys.await(++turn_);
      await_turn();
      multiply_keys(products, queries);
      multiply_values(turn_ - 1);
      pass_turn();
      await_products<1>();
      moved = weigh(products, keys, rescale);
      // This wait is over already, but its loop keeps ptxas from moving the next above the softmax.
      mail_.values.await(turn_ - 1);
      finish_values(turn_ - 1);
      keep_weights(products, moved, rescale);
    }
    multiply_values(turn_);
    finish_values(turn_++);
  }

  __device__ void multiply_keys(Products& sums, unsigned queries) const {
    const Operand a(queries, 0);
    const Operand b(tiles_.keys(turn_), 0);
    begin_products();
#pragma unroll
    for (int column = 0; column < kSide; column += 16) {
      const unsigned panel = column / kPanelColumns * kPanelRowBytes;
      const unsigned within = column % kPanelColumns * sizeof(__nv_bfloat16);
      start_product(sums, a.at(panel * kGroupRows + within), b.at(panel * kSide + within),
                    column > 0);
    }
    end_products();
  }

  __device__ bool weigh(Products& products, KeyNote keys, float (&rescale)[2]) {
    pin(products);
    mail_.keys.release(turn_);
    if (keys.length < kSide || keys.last_key_copies > 1) {
      OnlineSoftmax<kSide>::mask_tail(products, keys.length, keys.last_key_copies);
    }
    const bool moved = softmax_.weigh(products, rescale);
    pin(products);
    return moved;
  }

  __device__ void keep_weights(const Products& products, bool moved, const float (&rescale)[2]) {
    if (moved) result_.scale_rows(rescale);
#pragma unroll
    for (int i = 0; i < kSide / 4; ++i) {
      weights_[i / 4][i % 4] = products.packed(i / 2, i % 2);
      asm volatile("" : "+r"(weights_[i / 4][i % 4])::"memory");
    }
    pin(result_);
  }

  __device__ void multiply_values(unsigned turn) {
    mail_.values.await(turn);
    const Operand b(tiles_.values(turn), kSide * kPanelRowBytes);
    begin_products();
#pragma unroll
    for (int key = 0; key < kSide; key += 16) {
      start_product(result_, weights_[key / 16], b.at(key * kPanelRowBytes));
    }
    end_products();
  }

  __device__ void finish_values(unsigned turn) {
    await_products<0>();
    pin(result_);
    mail_.values.release(turn);
  }

  const SparseAttention& args_;
  Mailbox& mail_;
  TileAddresses tiles_;
  int group_;
  unsigned turn_ = 0;  ///< Of the keys and values.
  Accumulator<kSide> result_;
  unsigned weights_[kSide / 16][4];
  OnlineSoftmax<kSide> softmax_;
};

__global__ void __launch_bounds__(kComputingThreads + kWarpgroupThreads, 1)
    attend_wgmma_kernel(const __grid_constant__ Launch launch) {
  extern __shared__ unsigned char shared[];
  __shared__ __align__(16) unsigned char mailbox[sizeof(Mailbox)];
  auto& mail = *reinterpret_cast<Mailbox*>(mailbox);
  const TileAddresses tiles{(shared_address(shared) + kSwizzleBytes - 1) & ~(kSwizzleBytes - 1)};
  if (threadIdx.x == 0) {
    mail.queries.initialise();
    mail.keys.initialise();
    mail.values.initialise();
    fence_for_copies();
  }
  __syncthreads();
  const int group = uniform(threadIdx.x / kWarpgroupThreads);
  if (group == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) fetch_tasks(launch, mail, tiles);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Warpgroup(launch.args, mail, tiles, group - 1).run();
  }
}

CUtensorMap map_tiles(const void* tiles, unsigned box_rows) {
  static const auto encode = SPARSP_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  // No box reaches past a tile, so the map need not know where the tiles end.
  const cuuint64_t sizes[] = {kSide, cuuint64_t{1} << 30U};
  const cuuint64_t row_bytes = kSide * sizeof(__nv_bfloat16);
  const cuuint32_t box[] = {kPanelColumns, box_rows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map;
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, const_cast<void*>(tiles), sizes, &row_bytes,
             box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed while describing the tiles of attention");
  }
  return map;
}

}  // namespace

void attend_wgmma(const SparseAttention& args, unsigned* tickets, int multiprocessors,
                  cudaStream_t stream) {
  constexpr unsigned kBytes = TileAddresses::kBytes + kSwizzleBytes;
  const auto kernel = attend_wgmma_kernel;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
        "reserving shared memory for attention");
  kernel<<<std::min(multiprocessors, args.task_count), kComputingThreads + kWarpgroupThreads,
           kBytes, stream>>>(
      {map_tiles(args.tiles.data, kGroupRows), map_tiles(args.key_tiles, kSide), args, tickets});
  check(cudaGetLastError(), "starting the attention kernel");
}

}  // namespace sparsp::kernels::cuda
