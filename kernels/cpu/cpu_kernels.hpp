#pragma once

#include <memory>

#include "kernels/kernels.hpp"

namespace sparsp::kernels::cpu {

/// Kernels that finish before they return, on the calling thread's OpenMP team.
[[nodiscard]] std::unique_ptr<Kernels> make_kernels();

/// Whether oneDNN has bf16 products for this processor.
[[nodiscard]] bool supports_bf16();

}  // namespace sparsp::kernels::cpu
