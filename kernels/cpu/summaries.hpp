#pragma once

#include "kernels/summaries.hpp"

namespace sparsp::kernels::cpu {

void measure_tiles(const MeasureTiles& args);
void measure_covariance(const MeasureCovariance& args);
void arrange_summaries(const ArrangeSummaries& args);
void estimate_mass(const EstimateMass& args);
void attend_summaries(const AttendSummaries& args);

}  // namespace sparsp::kernels::cpu
