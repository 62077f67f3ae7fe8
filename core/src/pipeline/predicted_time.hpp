#pragma once

#include "pipeline/memory_planner.hpp"

namespace sparsp {

/// For a run with `steps` of the job's steps left.
[[nodiscard]] StageSeconds predict_seconds(const VideoModel& model, const Machinery& machinery,
                                           const Job& job, const FittedRun& fitted, int steps);

}  // namespace sparsp
