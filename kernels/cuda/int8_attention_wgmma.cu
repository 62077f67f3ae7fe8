#include <algorithm>

#include "kernels/cuda/int8.hpp"
#include "kernels/cuda/int8_strip_queries.cuh"
#include "kernels/cuda/int8_strip_result.cuh"
#include "kernels/cuda/int8_wgmma.cuh"
#include "kernels/cuda/runtime.hpp"

// One thread block stays on each multiprocessor, and draws task after task. One of its threads
// fetches tiles ahead, and two warpgroups take 64 queries each.

namespace sparsp::kernels::cuda {
namespace {

constexpr int kSide = 128;
using Queries = StripQueries<kSide, kSide>;
using Result = StripResult<kSide, kSide>;
using Products = StripProducts<kSide>;
constexpr int kTileBytes = Int8TileFormat{kSide, kSide}.tile_bytes();
constexpr int kStages = 5;
constexpr int kComputingThreads = 2 * kWarpgroupThreads;

/// A stage holds a task's queries, or a block's keys and values.
struct Note {
  int task;  ///< -1 once none is left.
  int is_last;
  KeyBlock block;
};

struct Ring {
  char tiles[kStages][2 * kTileBytes];
  PhaseBarrier filled[kStages];
  PhaseBarrier freed[kStages];
  Note notes[kStages];
};

__device__ void fetch_tasks(const Int8Attention& args, unsigned* tickets, Ring& ring) {
  RingPosition<kStages> at;
  const auto fill = [&](const Note& note, const void* tiles, int first, int count) {
    ring.freed[at.stage].wait(at.parity ^ 1U);
    ring.notes[at.stage] = note;
    ring.filled[at.stage].arrive_and_expect(count * kTileBytes);
    if (count > 0) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(shared_address(ring.tiles[at.stage])),
          "l"(static_cast<const char*>(tiles) + std::int64_t{first} * kTileBytes),
          "r"(count * kTileBytes), "r"(ring.filled[at.stage].address())
          : "memory");
    }
    at.advance();
  };
  const SparseAttention& sparse = args.sparse;
  // Each thread block draws one ticket too many, and the last of those resets the counter.
  const unsigned last_ticket = sparse.task_count + gridDim.x - 1;
  for (int task; (task = atomicInc(tickets, last_ticket)) < sparse.task_count;) {
    KeyCursor cursor(sparse, sparse.tasks[task]);
    KeyBlock block = cursor.next(sparse);
    fill({task, block.length == 0}, args.query_tiles, sparse.tasks[task].query_tile, 1);
    while (block.length > 0) {
      const KeyBlock following = cursor.next(sparse);
      fill({task, following.length == 0, block}, sparse.key_tiles, block.tile, 2);
      block = following;
    }
  }
  fill({-1}, nullptr, 0, 0);
}

/// Starts the product of a strip's fragments with a whole tile, which has no swizzle.
template <bool IsLeftSigned>
__device__ void start_tile_product(Products& products, const uint4* left, const char* tile) {
  constexpr std::uint64_t kMatrixBytes = 128;
  constexpr std::uint64_t kStrides = kMatrixBytes >> 4 << 16 | std::uint64_t{8 * kSide} >> 4 << 32;
  const auto sums = [&](int group) -> auto& { return products.groups[group].bits; };
  const unsigned start = shared_address(tile) >> 4;
  pin_sums<kSide / 8>(sums);
  begin_products();
#pragma unroll
  for (unsigned i = 0; i < kSide / 32; ++i)
    start_byte_product<IsLeftSigned>(sums, left[i],
                                     kStrides | (start + i * (2 * kMatrixBytes >> 4)));
  end_products();
}

template <int Pending>
__device__ void finish_tile_product(Products& products) {
  await_products<Pending>();
  pin_sums<kSide / 8>([&](int group) -> auto& { return products.groups[group].bits; });
}

/// The warpgroups take turns at the exponentials, so that the other's products run beside it.
class Turns {
 public:
  __device__ explicit Turns(int group) : group_(group) {
    if (group == 1) pass();
  }
  __device__ void await() const { meet_at(kFirstBarrier + group_, kComputingThreads); }
  __device__ void pass() const { signal_at(kFirstBarrier + 1 - group_, kComputingThreads); }

 private:
  static constexpr int kFirstBarrier = 1;
  int group_;
};

class Consumer {
 public:
  __device__ Consumer(Ring& ring, int strip) : ring_(ring), strip_(strip), turns_(strip / 4) {}

  __device__ void run(const SparseAttention& args) {
    for (int task; (task = uniform(await().task)) >= 0;) {
      const bool has_keys = uniform(ring_.notes[at_.stage].is_last) == 0;
      const Queries queries(ring_.tiles[at_.stage], strip_);
      release(at_.stage);
      at_.advance();
      Result result(args, args.tasks[task], strip_);
      if (has_keys) attend(queries, result);
      result.finish(args, AttentionTask(args.tasks[task]), strip_);
    }
  }

 private:
  __device__ const Note& await() const {
    ring_.filled[at_.stage].wait(at_.parity);
    return ring_.notes[at_.stage];
  }

  __device__ void release(int stage) const { ring_.freed[stage].arrive(); }

  /// The next block's keys are multiplied while this block's sums join the result. After the last
  /// block its own keys stand in, because a branch would make ptxas wait for each product.
  __device__ void attend(const Queries& queries, Result& result) {
    await();
    Products products;
    start_tile_product<true>(products, queries.fragments(), ring_.tiles[at_.stage]);
    Queries::KeyTerms terms = queries.key_terms(ring_.tiles[at_.stage]);
    finish_tile_product<0>(products);
    for (bool is_last = false; !is_last;) {
      const int stage = at_.stage;
      const Note note = ring_.notes[stage];
      is_last = uniform(note.is_last) != 0;
      at_.advance();
      if (!is_last) await();
      const char* values = ring_.tiles[stage] + kTileBytes;
      const char* next_keys = ring_.tiles[is_last ? stage : at_.stage];

      if (Queries::has_tail(note.block)) Queries::mask_tail(terms, note.block, products);
      const auto exponents = Queries::find_exponents(terms, products);
      turns_.await();
      result.follow(exponents.largest_logits);
      const auto weights = Queries::exponentiate(exponents, products);
      Products sums;
      start_tile_product<false>(sums, weights.fragments, values);
      turns_.pass();
      result.add_to_total(weights);
      products = {};
      start_tile_product<true>(products, queries.fragments(), next_keys);
      finish_tile_product<1>(sums);
#pragma unroll
      for (int pair = 0; pair < kSide / 16; ++pair) {
        result.add_to_result(weights.largest_logits, Result::value_scales(values, pair), pair,
                             &sums.groups[2 * pair]);
      }
      terms = queries.key_terms(next_keys);
      finish_tile_product<0>(products);
      release(stage);
    }
  }

  Ring& ring_;
  int strip_;
  Turns turns_;
  RingPosition<kStages> at_;
};

__global__ void __launch_bounds__(kComputingThreads + kWarpgroupThreads, 1)
    attend_int8_wgmma_kernel(const __grid_constant__ Int8Attention args, unsigned* tickets) {
  extern __shared__ __align__(128) char shared[];
  auto& ring = *reinterpret_cast<Ring*>(shared);
  if (threadIdx.x < kStages) {
    ring.filled[threadIdx.x].initialise(1);
    ring.freed[threadIdx.x].initialise(kComputingThreads);
    fence_for_copies();
  }
  __syncthreads();
  const int warp = uniform(threadIdx.x / 32);
  if (warp < kWarpgroupThreads / 32) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == 0) fetch_tasks(args, tickets, ring);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    Consumer(ring, warp - kWarpgroupThreads / 32).run(args.sparse);
  }
}

}  // namespace

void attend_int8_wgmma(const Int8Attention& args, unsigned* tickets, int multiprocessors,
                       cudaStream_t stream) {
  if (args.sparse.task_count == 0) return;
  check(cudaFuncSetAttribute(attend_int8_wgmma_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sizeof(Ring)),
        "reserving shared memory for attention");
  attend_int8_wgmma_kernel<<<std::min(multiprocessors, args.sparse.task_count),
                             kComputingThreads + kWarpgroupThreads, sizeof(Ring), stream>>>(
      args, tickets);
  check(cudaGetLastError(), "starting the 8-bit attention kernel");
}

}  // namespace sparsp::kernels::cuda
