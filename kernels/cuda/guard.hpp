#pragma once

#include <cuda_runtime_api.h>

#include "kernels/guard.hpp"

namespace sparsp::kernels::cuda {

void read_queries(const ReadQueries& args, cudaStream_t stream);
void sum_samples(const SumSamples& args, cudaStream_t stream);
void choose_budgets(const ChooseBudgets& args, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
