#pragma once

#include "kernels/kernels.hpp"

// The kernels that pass over memory once, a row at a time.

namespace sparsp::kernels::cpu {

void normalize(const Normalize& args);
void elementwise(const Elementwise& args);
void softmax(const Softmax& args);
void flag_non_finite(const FlagNonFinite& args);
void resample(const Resample& args);
void measure_groups(const MeasureGroups& args);
void to_rgb(const Matrix& input, std::uint8_t* rgb);
void pack_tiles(const PackTiles& args);
void merge_tiles(const MergeTiles& args);

}  // namespace sparsp::kernels::cpu
