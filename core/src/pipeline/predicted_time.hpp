#pragma once

#include "memory/memory_planner.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// For a run with `steps` of the request's steps left.
[[nodiscard]] StageSeconds predict_seconds(const VideoModel& model, const Runtime& runtime,
                                           const ResolvedRequest& resolved, const FittedRun& fitted,
                                           int steps);

}  // namespace sparsp
