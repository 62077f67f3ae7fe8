#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/kernels.hpp"

namespace sparsp::kernels::cuda {

/// Kernels that queue on `stream`, which runs on `multiprocessors` of the current device.
[[nodiscard]] std::unique_ptr<Kernels> make_kernels(cudaStream_t stream, int multiprocessors);

}  // namespace sparsp::kernels::cuda
