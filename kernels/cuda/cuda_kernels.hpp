#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/kernels.hpp"
#include "kernels/library_versions.hpp"

namespace sparsp::kernels::cuda {

/// Kernels that queue on `stream`, which runs on `multiprocessors` of the current device.
[[nodiscard]] std::unique_ptr<Kernels> make_kernels(cudaStream_t stream, int multiprocessors);

[[nodiscard]] LibraryVersions library_versions();

/// On the current card. SPARSP_KERNELS lets Hopper test and time the kernels of other cards.
[[nodiscard]] bool uses_wgmma();

}  // namespace sparsp::kernels::cuda
