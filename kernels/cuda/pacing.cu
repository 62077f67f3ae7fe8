#include "kernels/cuda/pacing.hpp"
#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {
namespace {

__device__ unsigned long long now() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

__global__ void pace_kernel(unsigned long long* free_at, unsigned long long nanoseconds) {
  // The real copy follows this kernel, and its time counts too.
  constexpr double kRealShare = 0.3;
  atomicMax(free_at, now() - static_cast<unsigned long long>(kRealShare * nanoseconds));
  for (const auto end = atomicAdd(free_at, nanoseconds) + nanoseconds; now() < end;)
    __nanosleep(1000);
}

}  // namespace

void take_link_time(unsigned long long* free_at, double seconds, cudaStream_t stream) {
  pace_kernel<<<1, 1, 0, stream>>>(free_at, static_cast<unsigned long long>(1e9 * seconds));
  check(cudaGetLastError(), "starting the kernel that paces a link");
}

}  // namespace sparsp::kernels::cuda
