#pragma once

#include <cuda_runtime_api.h>

#include "kernels/guard.hpp"

namespace sparsp::kernels::cuda {

void average_rows(const AverageRows& args, cudaStream_t stream);
void probe_keys(const ProbeKeys& args, cudaStream_t stream);
void measure_kept_mass(const MeasureKeptMass& args, cudaStream_t stream);
void select_blocks(const SelectBlocks& args, cudaStream_t stream);
void find_budgets(const FindBudgets& args, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
