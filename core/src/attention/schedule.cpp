#include "attention/schedule.hpp"

#include "attention/schedule_builder.hpp"
#include "plan/cost.hpp"

namespace sparsp {

Schedule make_schedule(const Plan& plan, const Routing& routing,
                       std::shared_ptr<const BlockMask> mask, const AttentionShape& shape,
                       const std::vector<int>& block_lengths, int stages) {
  ScheduleBuilder builder(plan, std::move(mask), shape);
  if (plan.strategy == Strategy::ring && plan.ranks > 1) {
    build_ring(builder);
  } else {
    build_routed(builder, routing, stages);
  }
  return std::move(builder).finish(block_lengths);
}

std::size_t memory_for_tiles(int count, const AttentionShape& shape) {
  return count * (static_cast<std::size_t>(tile_bytes(shape)) + sizeof(float) * shape.block_size);
}

RankSchedule resting_layout(int heads, const std::vector<int>& block_lengths) {
  const int blocks = count_of(block_lengths);
  RankSchedule layout;
  layout.tile_count = 3 * heads * blocks;
  layout.query_tiles = layout.key_tiles = Table<std::int32_t>(blocks, heads);
  layout.keys = Table<kernels::KeyBlock>(heads, blocks);
  for (int head = 0; head < heads; ++head) {
    for (int block = 0; block < blocks; ++block) {
      const int index = head * blocks + block;
      layout.key_tiles[block][head] = 2 * index;
      layout.query_tiles[block][head] = 2 * heads * blocks + index;
      layout.keys[head][block] = {2 * index, static_cast<std::int16_t>(block_lengths[block])};
    }
  }
  return layout;
}

}  // namespace sparsp
