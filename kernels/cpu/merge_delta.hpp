#pragma once

#include "kernels/kernels.hpp"

namespace sparsp::kernels::cpu {

void merge_delta(const MergeDelta& args);

}  // namespace sparsp::kernels::cpu
