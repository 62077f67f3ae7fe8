#pragma once

#include "kernels/cuda/cublas.hpp"

namespace sparsp::kernels::cuda {

void matmul_then_gelu(Cublas& cublas, Matmul args, cudaStream_t stream);

/// cuBLASLt's epilogue is reported to be slower than a pass of its own on an RTX 5090. So both are
/// timed, once for each card.
[[nodiscard]] bool fuses_gelu(Cublas& cublas, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
