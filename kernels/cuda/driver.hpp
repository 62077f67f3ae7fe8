#pragma once

#include <cuda.h>

#include "kernels/cuda/runtime.hpp"

namespace sparsp::kernels::cuda {

/// Null if the driver lacks the function. Linking libcuda instead would keep the program from
/// starting on a machine without a driver.
[[nodiscard]] inline void* find_driver_function(const char* name) {
  constexpr unsigned kVersion = 12050;  // the first with every function that we ask for
  void* function = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &function, kVersion, cudaEnableDefault) !=
      cudaSuccess) {
    cudaGetLastError();
  }
  return function;
}

}  // namespace sparsp::kernels::cuda

#define SPARSP_DRIVER_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(::sparsp::kernels::cuda::find_driver_function(#name))
