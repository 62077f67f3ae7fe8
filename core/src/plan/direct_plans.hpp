#pragma once

#include "sparsp/plan.hpp"

// Plans that take one pass over the mask, and no search.

namespace sparsp {

struct PlanHints {
  double share = 1;  ///< As for evaluate_in_detail().
  /// A head stays at home only if it then moves at most this share of what it would on one rank.
  double most_at_home = 1;
};

/// Runs of consecutive blocks, as long as each rank's share of the speed.
[[nodiscard]] std::vector<int> contiguous_homes(int blocks, const Topology& topology);

/// The strategy's plan for given homes. For Strategy::automatic, heads that are cheaper at home
/// stay there, and the others fill what room the ranks have left, each on as few ranks as it can.
[[nodiscard]] Plan direct_plan(const BlockMask& mask, const AttentionShape& shape,
                               const Topology& topology, Strategy strategy, std::vector<int> home,
                               PlanHints hints = {});

}  // namespace sparsp
