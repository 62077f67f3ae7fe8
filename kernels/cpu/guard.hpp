#pragma once

#include "kernels/guard.hpp"

namespace sparsp::kernels::cpu {

void read_queries(const ReadQueries& args);
void sum_samples(const SumSamples& args);
void choose_budgets(const ChooseBudgets& args);

}  // namespace sparsp::kernels::cpu
