#include "attention/schedule.hpp"

#include "attention/schedule_builder.hpp"

namespace sparsp {

Schedule make_schedule(const Plan& plan, const Routing& routing,
                       std::shared_ptr<const BlockMask> mask, const AttentionShape& shape,
                       const std::vector<int>& block_lengths, Pipelining pipelining,
                       const Masking& masking) {
  ScheduleBuilder builder(plan, std::move(mask), shape, masking);
  if (plan.strategy == Strategy::ring && plan.ranks > 1) {
    build_ring(builder);
  } else if (plan.strategy == Strategy::gather && plan.ranks > 1) {
    build_gather(builder, pipelining.link_has_time);
  } else {
    build_routed(builder, routing, pipelining);
  }
  if (masking.skipped == Skipped::summarised) builder.add_summaries();
  return std::move(builder).finish(block_lengths);
}

std::vector<Exchange> with_missed_keys(const Schedule& schedule, const Plan& plan,
                                       const BlockMask& mask) {
  Table<std::uint64_t> demand(plan.site.size() * plan.ranks, mask.row_words());
  for (int head = 0; head < count_of(plan.site); ++head) {
    for (int query = 0; query < mask.blocks(); ++query)
      unite(demand[head * plan.ranks + plan.site[head][query]], mask.row(head, query));
  }
  std::vector<Exchange> exchanges = schedule.exchanges;
  for (const UnsentKeys& keys : schedule.unsent) {
    if (has_bit(demand[keys.head * plan.ranks + keys.copy.to], keys.block))
      exchanges[keys.exchange].add(keys.copy);
  }
  return exchanges;
}

}  // namespace sparsp
