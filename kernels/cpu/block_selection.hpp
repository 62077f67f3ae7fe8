#pragma once

#include "kernels/block_selection.hpp"

namespace sparsp::kernels::cpu {

void average_rows(const AverageRows& args);
void calibrate_levels(const CalibrateLevels& args);
void select_blocks(const SelectBlocks& args);

}  // namespace sparsp::kernels::cpu
