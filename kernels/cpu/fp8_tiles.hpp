#pragma once

#include "kernels/tiles.hpp"

namespace sparsp::kernels::cpu {

void convert_tiles(const ConvertTiles& args);

}  // namespace sparsp::kernels::cpu
