#pragma once

#include "sparsp/plan.hpp"

// Plans that take one pass over the mask, and no search.

namespace sparsp {

/// Runs of consecutive blocks, as long as each rank's share of the speed.
[[nodiscard]] std::vector<int> contiguous_homes(int blocks, const Topology& topology);

/// The strategy's plan for given homes. For Strategy::automatic, heads that are cheaper at home
/// stay there, and the others fill what room the ranks have left, each on as few ranks as it can.
/// `share` is as for evaluate_in_detail().
[[nodiscard]] Plan direct_plan(const BlockMask& mask, const AttentionShape& shape,
                               const Topology& topology, Strategy strategy, std::vector<int> home,
                               double share = 1);

}  // namespace sparsp
