#pragma once

#include "commands.hpp"
#include "console.hpp"

namespace sparsp::cli {

/// The ranks that --ranks, --gpus and --topology describe.
[[nodiscard]] Topology read_topology(const PlanOptions& options);

/// In the form that --topology reads.
[[nodiscard]] Document describe_topology(const Topology& topology);

}  // namespace sparsp::cli
