#pragma once

#include "commands.hpp"

namespace sparsp::cli {

/// The ranks that --ranks, --gpus and --topology describe.
[[nodiscard]] Topology read_topology(const PlanOptions& options);

}  // namespace sparsp::cli
