#pragma once

#include "sparsp/links.hpp"
#include "transfer/team.hpp"

namespace sparsp {

/// [rank]: bytes a second each way, while every local rank copies to and from pinned memory at
/// once.
[[nodiscard]] std::vector<double> measure_links(Team& team);

/// Sends a test pattern by each route. Throws Stalled, naming the pair, if a copy hangs.
[[nodiscard]] PairLink measure_pair(Device& from, Device& to, bool tries_peer = true);

}  // namespace sparsp
