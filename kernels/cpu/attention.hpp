#pragma once

#include "kernels/block_selection.hpp"

namespace sparsp::kernels::cpu {

void attend(const SparseAttention& args);
void probe_keys(const ProbeKeys& args);

}  // namespace sparsp::kernels::cpu
