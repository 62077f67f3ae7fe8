#pragma once

#include <span>

#include "sparsp/plan.hpp"

namespace sparsp {

/// A mask, and how many of a run's attention calls use it.
struct WeightedMask {
  BlockMask mask;
  double weight = 1;
};

/// One set of homes for all of `masks`, which must not be empty.
[[nodiscard]] std::vector<int> choose_homes(std::span<const WeightedMask> masks,
                                            const AttentionShape& shape, const Topology& topology,
                                            Strategy strategy);

/// The best plan that a short search finds for given homes.
[[nodiscard]] Plan plan_for_homes(const BlockMask& mask, const AttentionShape& shape,
                                  const Topology& topology, Strategy strategy,
                                  std::vector<int> home);

}  // namespace sparsp
