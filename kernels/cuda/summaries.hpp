#pragma once

#include <cuda_runtime_api.h>

#include "kernels/summaries.hpp"

namespace sparsp::kernels::cuda {

void measure_tiles(const MeasureTiles& args, cudaStream_t stream);
void measure_covariance(const MeasureCovariance& args, cudaStream_t stream);
void arrange_summaries(const ArrangeSummaries& args, cudaStream_t stream);
void estimate_mass(const EstimateMass& args, cudaStream_t stream);
void attend_summaries(const AttendSummaries& args, cudaStream_t stream);

}  // namespace sparsp::kernels::cuda
