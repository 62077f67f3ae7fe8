#include "attention/schedule.hpp"

#include "attention/schedule_builder.hpp"

namespace sparsp {

Schedule make_schedule(const Plan& plan, const Routing& routing,
                       std::shared_ptr<const BlockMask> mask, const AttentionShape& shape,
                       const std::vector<int>& block_lengths, Pipelining pipelining,
                       Skipped skipped) {
  ScheduleBuilder builder(plan, std::move(mask), shape);
  if (plan.strategy == Strategy::ring && plan.ranks > 1) {
    build_ring(builder);
  } else {
    build_routed(builder, routing, pipelining);
  }
  if (skipped == Skipped::summarised) builder.add_summaries();
  return std::move(builder).finish(block_lengths);
}

}  // namespace sparsp
