#pragma once

#include "plan/annealer.hpp"

namespace sparsp {

/// The `count` best of `tries` homes that cut the blocks along the slowest modes of their graph.
///
/// A graph partitioner cuts the fewest edges, but traffic counts keys. On a radial mask the best
/// homes halve both time and space, while the fewest edges are cut by slicing time alone.
[[nodiscard]] std::vector<std::vector<int>> spectral_homes(const std::vector<SearchHead>& heads,
                                                           const RankLimits& limits, int tries,
                                                           int count);

}  // namespace sparsp
