#pragma once

#include "kernels/cuda/hopper.cuh"

// Hopper's 8-bit products. Their sums lie in a warp as those of mma.sync do.

namespace sparsp::kernels::cuda {

#define SPARSP_FOUR(g) "+r"(sums(g)[0]), "+r"(sums(g)[1]), "+r"(sums(g)[2]), "+r"(sums(g)[3])
#define SPARSP_SIXTEEN(g) SPARSP_FOUR(g), SPARSP_FOUR(g + 1), SPARSP_FOUR(g + 2), SPARSP_FOUR(g + 3)
#define SPARSP_SIXTY_FOUR(g) \
  SPARSP_SIXTEEN(g), SPARSP_SIXTEEN(g + 4), SPARSP_SIXTEEN(g + 8), SPARSP_SIXTEEN(g + 12)
#define SPARSP_FIRST_SIXTY_FOUR                                                      \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "           \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

/// Keeps the compiler from moving work on the sums across this point. Here and below, `sums(g)`
/// gives the four of group g.
template <int Groups, typename Sums>
__device__ void pin_sums(Sums sums) {
#pragma unroll
  for (int g = 0; g < Groups; ++g) asm volatile("" : SPARSP_FOUR(g)::"memory");
}

/// sums[64, 128] += left[64, 32] * right[32, 128].
template <bool IsLeftSigned, typename Sums>
__device__ void start_byte_product(Sums sums, const uint4& left, std::uint64_t right) {
#define SPARSP_WGMMA(LEFT)                                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k32.s32." LEFT ".s8 {" SPARSP_FIRST_SIXTY_FOUR \
               "}, {%64, %65, %66, %67}, %68, 1;"                                                  \
               : SPARSP_SIXTY_FOUR(0)                                                              \
               : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "l"(right))
  if constexpr (IsLeftSigned) {
    SPARSP_WGMMA("s8");
  } else {
    SPARSP_WGMMA("u8");
  }
#undef SPARSP_WGMMA
}

/// sums[64, 256] += left[64, 32] * right[32, 256].
template <typename Sums>
__device__ void start_wide_byte_product(Sums sums, std::uint64_t left, std::uint64_t right) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {" SPARSP_FIRST_SIXTY_FOUR
      ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77"
      ", %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91"
      ", %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105"
      ", %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119"
      ", %120, %121, %122, %123, %124, %125, %126, %127"
      "}, %128, %129, 1;"
      : SPARSP_SIXTY_FOUR(0), SPARSP_SIXTY_FOUR(16)
      : "l"(left), "l"(right));
}

#undef SPARSP_FIRST_SIXTY_FOUR
#undef SPARSP_SIXTY_FOUR
#undef SPARSP_SIXTEEN
#undef SPARSP_FOUR

/// A place in a ring of stages, which are filled and freed in turn.
template <int Stages>
struct RingPosition {
  int stage = 0;
  unsigned parity = 0;

  __device__ void advance() {
    if (++stage < Stages) return;
    stage = 0;
    parity ^= 1U;
  }
};

}  // namespace sparsp::kernels::cuda
