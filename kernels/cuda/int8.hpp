#pragma once

#include <cuda_runtime_api.h>

#include "kernels/int8_linear.hpp"
#include "kernels/int8_tiles.hpp"
#include "kernels/kernels.hpp"

namespace sparsp::kernels::cuda {

void pack_int8_tiles(const PackInt8Tiles& args, cudaStream_t stream);

void convert_int8_tiles(const ConvertInt8Tiles& args, cudaStream_t stream);

void quantize_rows(const QuantizeRows& args, cudaStream_t stream);

/// Writes `output` in place of `args.output`, with no rounding in between.
void normalize_int8(const Normalize& args, const Int8Rows& output, cudaStream_t stream);

// The products for every card from sm_80 on: mma.sync, within a GeForce's 99 KB of shared memory.
// A kernel's variants give the same bits, and which is fastest depends on the card.

constexpr int kInt8AttentionVariants = 2;
constexpr int kInt8MatmulVariants = 4;

void attend_int8(const Int8Attention& args, cudaStream_t stream, int variant);
void matmul_int8(const Int8Matmul& args, int multiprocessors, cudaStream_t stream, int variant);

// These time each variant on the current card, the first time that the process asks. That takes
// some milliseconds and 40 MB, and waits for the whole card, so ask before transfers are in flight.

[[nodiscard]] int fastest_int8_attention(Int8TileFormat format, cudaStream_t stream,
                                         int multiprocessors);
[[nodiscard]] int fastest_int8_matmul(cudaStream_t stream, int multiprocessors);

// The same bits again from wgmma, for sm_90 and the shapes that suit it.

[[nodiscard]] constexpr bool suits_wgmma(const Int8Attention& args) {
  return args.format().block_size == 128 && args.format().head_size == 128;
}
[[nodiscard]] constexpr bool suits_wgmma(const Int8Matmul& args) {
  return args.weight.rows % 32 == 0;
}

/// `tickets` points to a zero on the device, which is zero again afterwards.
void attend_int8_wgmma(const Int8Attention& args, unsigned* tickets, int multiprocessors,
                       cudaStream_t stream);
void matmul_int8_wgmma(const Int8Matmul& args, int multiprocessors, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
