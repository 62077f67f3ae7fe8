#include "plan/planner.hpp"

#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"

namespace sparsp {

std::vector<int> choose_homes(std::span<const WeightedMask> masks, const AttentionShape& /*shape*/,
                              const Topology& topology, Strategy /*strategy*/) {
  return contiguous_homes(masks[0].mask.blocks(), topology);
}

Plan plan_for_homes(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
                    Strategy strategy, std::vector<int> home) {
  return direct_plan(mask, shape, topology, strategy, std::move(home));
}

Plan make_plan(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
               Strategy strategy) {
  check_problem(mask, shape, topology);
  return direct_plan(mask, shape, topology, strategy, contiguous_homes(mask.blocks(), topology));
}

}  // namespace sparsp
