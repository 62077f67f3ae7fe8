#pragma once

#include "kernels/guard.hpp"

namespace sparsp::kernels::cpu {

void average_rows(const AverageRows& args);
void measure_kept_mass(const MeasureKeptMass& args);
void select_blocks(const SelectBlocks& args);
void find_budgets(const FindBudgets& args);

}  // namespace sparsp::kernels::cpu
