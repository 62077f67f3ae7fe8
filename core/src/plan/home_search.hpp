#pragma once

#include "plan/annealer.hpp"

namespace sparsp {

struct Placement {
  std::vector<int> home;
  std::vector<SearchHead> heads;
  double score = 0;
};

// `effort` scales the number of moves: 1 takes about a second for a few hundred blocks.

/// Homes for heads that are all computed at home. Its `heads` is empty.
[[nodiscard]] Placement search_homes_alone(const std::vector<SharedPattern>& heads,
                                           const RankLimits& limits,
                                           const std::vector<int>& contiguous, double effort);

/// Homes together with the sites that suit them.
[[nodiscard]] Placement search_homes_and_sites(const std::vector<SharedPattern>& heads,
                                               const RankLimits& limits,
                                               const std::vector<int>& contiguous, double effort);

}  // namespace sparsp
