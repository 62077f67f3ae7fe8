#pragma once

#include <cuda_runtime_api.h>

#include "kernels/tiles.hpp"

namespace sparsp::kernels::cuda {

/// Flash attention in bf16 with mma.sync, for every card from sm_80 on.
void attend_mma(const SparseAttention& args, cudaStream_t stream);

constexpr int kWgmmaTileSide = 128;

/// Flash attention in bf16 for sm_90, where blocks and heads both have the size kWgmmaTileSide.
/// `tickets` points to a zero on the device, which is zero again afterwards.
void attend_wgmma(const SparseAttention& args, unsigned* tickets, int multiprocessors,
                  cudaStream_t stream);

/// Attention in true fp32, without tensor cores: for checking results, not for speed.
void attend_fp32(const SparseAttention& args, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
