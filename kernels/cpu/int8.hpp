#pragma once

#include <span>

#include "kernels/int8_linear.hpp"
#include "kernels/int8_tiles.hpp"
#include "kernels/kernels.hpp"

// The arithmetic of the GPU's 8-bit kernels, written to be read rather than to be fast.

namespace sparsp::kernels::cpu {

void pack_int8_tiles(const PackInt8Tiles& args);
void attend_int8(const Int8Attention& args);

/// A row of queries, counted through the whole array, as it was before it was packed.
void read_query(const TileArray& tiles, int row, float* values);
void undo_hadamard(std::span<float> row);

void convert_int8_tiles(const ConvertInt8Tiles& args);

void quantize_rows(const QuantizeRows& args);

/// Writes `output` in place of `args.output`, with no rounding in between.
void normalize_int8(const Normalize& args, const Int8Rows& output);

void matmul_int8(const Int8Matmul& args);

}  // namespace sparsp::kernels::cpu
