#pragma once

#include "sparsp/plan.hpp"
#include "transfer/team.hpp"

namespace sparsp {

/// The devices' nominal speeds.
[[nodiscard]] Topology topology_of(std::span<Device* const> devices);

/// [rank]: bytes a second each way, while every rank copies to and from pinned memory at once.
[[nodiscard]] std::vector<double> measure_links(Team& team);

}  // namespace sparsp
