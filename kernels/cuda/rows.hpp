#pragma once

#include <cuda_runtime_api.h>

#include "kernels/kernels.hpp"

// The kernels that pass over memory once.

namespace sparsp::kernels::cuda {

void normalize(const Normalize& args, cudaStream_t stream);
void pack_tiles(const PackTiles& args, cudaStream_t stream);
void softmax(const Softmax& args, cudaStream_t stream);
void measure_groups(const MeasureGroups& args, cudaStream_t stream);

void elementwise(const Elementwise& args, cudaStream_t stream);
void flag_non_finite(const FlagNonFinite& args, cudaStream_t stream);
void unpack(const Unpack& args, cudaStream_t stream);
void merge_delta(const MergeDelta& args, cudaStream_t stream);
void resample(const Resample& args, cudaStream_t stream);
void to_rgb(const Matrix& input, std::uint8_t* rgb, cudaStream_t stream);
/// Packed RGB to opaque RGBA.
void add_alpha(const void* rgb, std::int64_t pixels, void* rgba, cudaStream_t stream);
void merge_tiles(const MergeTiles& args, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
