#pragma once

#include "memory/memory_planner.hpp"

namespace sparsp {

/// For a run with `steps` of the job's steps left.
[[nodiscard]] StageSeconds predict_seconds(const VideoModel& model, const Runtime& runtime,
                                           const ResolvedRequest& resolved, const FittedRun& fitted,
                                           int steps);

}  // namespace sparsp
