#include "attention/schedule.hpp"

#include "attention/schedule_builder.hpp"
#include "plan/cost.hpp"

namespace sparsp {

Schedule make_schedule(const Plan& plan, const Routing& routing,
                       std::shared_ptr<const BlockMask> mask, const AttentionShape& shape,
                       const std::vector<int>& block_lengths, Pipelining pipelining) {
  ScheduleBuilder builder(plan, std::move(mask), shape);
  if (plan.strategy == Strategy::ring && plan.ranks > 1) {
    build_ring(builder);
  } else {
    build_routed(builder, routing, pipelining);
  }
  return std::move(builder).finish(block_lengths);
}

std::size_t memory_for_tiles(int count, const AttentionShape& shape) {
  constexpr std::size_t kScaleBytes = 16;  // keeps what follows aligned
  const std::size_t rounded =
      shape.qk == QkFormat::int8 ? std::size_t{1} * shape.block_size * shape.head_size + kScaleBytes
                                 : 0;
  return count *
         (static_cast<std::size_t>(tile_bytes(shape)) + sizeof(float) * shape.block_size + rounded);
}

}  // namespace sparsp
