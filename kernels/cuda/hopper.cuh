#pragma once

#include <cuda.h>

#include <cstdint>

#include "kernels/cuda/accumulator.cuh"
#include "kernels/cuda/chunk.cuh"

// Hopper's asynchronous instructions, which need the sm_90a target.

namespace sparsp::kernels::cuda {

constexpr int kWarpgroupThreads = 128;
/// The copy engine and the tensor cores both take tiles in panels of this many bf16 columns.
constexpr int kPanelColumns = 64;
constexpr unsigned kPanelRowBytes = 128;

/// Lets the compiler see that a whole warp holds the same value.
__device__ inline int uniform(int value) { return __shfl_sync(kWholeWarp, value, 0); }

/// Orders this thread's use of shared memory before that of the copy engine.
__device__ inline void fence_for_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// A barrier in shared memory, whose phase ends once enough threads and bytes have arrived.
class PhaseBarrier {
 public:
  __device__ void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  __device__ void arrive_and_expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// A new barrier counts as having ended a phase of parity 1.
  __device__ void wait(unsigned parity) {
    asm volatile(
        "{\n.reg .pred ended;\nretry:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra retry;\n}" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  __device__ unsigned address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

/// Copies the map's box at (`column`, `row`), and counts its bytes at `barrier`.
__device__ inline void copy_box(unsigned to, const CUtensorMap& map, int column, int row,
                                PhaseBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address())
      : "memory");
}

__device__ inline void meet_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ inline void signal_at(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Names an operand in panels with the 128-byte swizzle, which lie `panel_bytes` apart.
class Operand {
 public:
  __device__ Operand(unsigned address, unsigned panel_bytes)
      : low_(address >> 4 | panel_bytes >> 4 << 16) {}

  __device__ std::uint64_t at(unsigned bytes) const {
    constexpr std::uint64_t kHigh = 1ULL << 62 | std::uint64_t{8 * kPanelRowBytes >> 4} << 32;
    return kHigh | (low_ + (bytes >> 4));
  }

 private:
  unsigned low_;
};

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `Pending` of the ended groups of products are still running.
template <int Pending>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving work on `sums` across this point.
__device__ inline void pin(Accumulator<128>& sums) {
#pragma unroll
  for (auto& group : sums.groups) {
    asm volatile("" : "+f"(group[0]), "+f"(group[1]), "+f"(group[2]), "+f"(group[3])::"memory");
  }
}

#define SPARSP_GROUP(as, g) \
  as(sums.groups[g][0]), as(sums.groups[g][1]), as(sums.groups[g][2]), as(sums.groups[g][3])
#define SPARSP_GROUPS(as, g) \
  SPARSP_GROUP(as, g), SPARSP_GROUP(as, g + 1), SPARSP_GROUP(as, g + 2), SPARSP_GROUP(as, g + 3)
#define SPARSP_SUMS(as) \
  SPARSP_GROUPS(as, 0), SPARSP_GROUPS(as, 4), SPARSP_GROUPS(as, 8), SPARSP_GROUPS(as, 12)
#define SPARSP_WGMMA(shape)                                                          \
  "wgmma.mma_async.sync.aligned.m64n128" shape                                       \
  " "                                                                                \
  "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "          \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "

/// sums (+)= a * b^T, over 16 columns of 64 rows of `a` and 128 rows of `b`.
__device__ inline void start_product(Accumulator<128>& sums, std::uint64_t a, std::uint64_t b,
                                     bool accumulate) {
  asm volatile("{\n.reg .pred keep;\nsetp.ne.b32 keep, %66, 0;\n" SPARSP_WGMMA(
                   "k16.f32.bf16.bf16") "%64, %65, keep, 1, 1, 0, 0;\n}"
               : SPARSP_SUMS("+f")
               : "l"(a), "l"(b), "r"(accumulate ? 1 : 0));
}

/// sums += a * b, over 16 rows of `b`.
__device__ inline void start_product(Accumulator<128>& sums, const unsigned (&a)[4],
                                     std::uint64_t b) {
  asm volatile(SPARSP_WGMMA("k16.f32.bf16.bf16") "{%64, %65, %66, %67}, %68, 1, 1, 1, 1;"
               : SPARSP_SUMS("+f")
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

#undef SPARSP_WGMMA
#undef SPARSP_SUMS
#undef SPARSP_GROUPS
#undef SPARSP_GROUP

}  // namespace sparsp::kernels::cuda
