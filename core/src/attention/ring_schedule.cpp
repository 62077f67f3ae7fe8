#include <utility>

#include "attention/schedule_builder.hpp"

// Launch s uses the keys from s ranks back, while exchange s passes them on.

namespace sparsp {

using Kind = Instruction::Kind;

namespace {

void add_ring_tasks(ScheduleBuilder& builder, int rank) {
  const int ranks = builder.plan.ranks;
  ScheduleBuilder::Launches launches(ranks);
  const int first_filter = builder.add_filter(rank, builder.held[0]);
  for (int origin = 1; origin < ranks; ++origin) builder.add_filter(rank, builder.held[origin]);
  for (int head = 0; head < builder.shape.heads; ++head) {
    for (const int block : builder.blocks[rank]) {
      builder.query_tiles[rank][head][block] = builder.allocate(rank, 1);
      const int partial = builder.allocate_result(rank);
      int last_hop = 0;
      for (int hop = 0; hop < ranks; ++hop) {
        const int origin = (rank - hop + ranks) % ranks;
        if (hop > 0 && count_common(builder.mask.row(head, block), builder.held[origin]) == 0)
          continue;
        auto& task = launches[last_hop = hop].emplace_back(builder.task_for(rank, head, block));
        task.filter_row = first_filter + origin;
        task.resume_tile = hop > 0 ? partial : -1;
        task.result_tile = partial;
      }
      launches[last_hop].back().result_tile = -1;
      launches[last_hop].back().output_block = builder.place_at_home[block];
    }
  }
  builder.add_launches(rank, launches);
}

}  // namespace

void build_ring(ScheduleBuilder& builder) {
  const int ranks = builder.plan.ranks;
  const int heads = builder.shape.heads;
  for (int origin = 0; origin < ranks; ++origin) {
    const int tiles = 2 * heads * count_of(builder.blocks[origin]);
    int previous = 0;
    for (int hop = 0; hop < ranks; ++hop) {
      const int rank = (origin + hop) % ranks;
      int tile = builder.allocate(rank, tiles);
      if (hop > 0) {
        builder.add_copy({ScheduleBuilder::Load::keys, hop - 1, (rank + ranks - 1) % ranks, rank,
                          previous, tile, tiles});
      }
      previous = tile;
      for (int head = 0; head < heads; ++head) {
        for (const int block : builder.blocks[origin])
          builder.key_tiles[rank][head][block] = std::exchange(tile, tile + 2);
      }
    }
  }
  for (int rank = 0; rank < ranks; ++rank) add_ring_tasks(builder, rank);
  builder.emit_inputs();
  for (int hop = 0; hop < ranks; ++hop) {
    if (hop > 0) builder.emit(Kind::receive, hop - 1);
    if (hop + 1 < ranks) builder.emit(Kind::send, hop);
    if (hop == 0) builder.emit(Kind::leave_link);
    builder.emit(Kind::attend, hop);
  }
  builder.emit(Kind::finish);
}

}  // namespace sparsp
