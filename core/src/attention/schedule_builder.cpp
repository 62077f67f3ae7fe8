#include "attention/schedule_builder.hpp"

#include <algorithm>
#include <utility>

#include "plan/cost.hpp"

namespace sparsp {

using Kind = Instruction::Kind;

ScheduleBuilder::ScheduleBuilder(const Plan& the_plan, std::shared_ptr<const BlockMask> the_mask,
                                 const AttentionShape& the_shape)
    : plan(the_plan),
      mask(*the_mask),
      shape(the_shape),
      held(blocks_by_rank(plan.home, plan.ranks)),
      blocks(plan.ranks),
      place_at_home(mask.blocks()),
      key_tiles(plan.ranks, Table<int>(shape.heads, mask.blocks(), -1)),
      query_tiles(key_tiles) {
  schedule_.mask = std::move(the_mask);
  schedule_.ranks.resize(plan.ranks);
  for (int block = 0; block < mask.blocks(); ++block) {
    place_at_home[block] = count_of(blocks[plan.home[block]]);
    blocks[plan.home[block]].push_back(block);
  }
  for (int rank = 0; rank < plan.ranks; ++rank) {
    schedule_.ranks[rank].blocks = count_of(blocks[rank]);
    std::vector<std::uint64_t> filter(mask.row_words(), ~std::uint64_t{0});
    add_filter(rank, filter);
    add_filter(rank, held[rank]);
    std::ranges::transform(held[rank], filter.begin(), std::bit_not());
    add_filter(rank, filter);
  }
}

int ScheduleBuilder::allocate(int rank, int tiles) {
  int& count = schedule_.ranks[rank].tile_count;
  return std::exchange(count, count + tiles);
}

int ScheduleBuilder::add_filter(int rank, Bits keys) {
  auto& filters = schedule_.ranks[rank].filters;
  filters.insert(filters.end(), keys.begin(), keys.end());
  return count_of(filters) / mask.row_words() - 1;
}

void ScheduleBuilder::add_copy(const TileCopy& copy) {
  TileCopy* last = copies_.empty() ? nullptr : &copies_.back();
  if (last != nullptr && last->load == copy.load && last->exchange == copy.exchange &&
      last->from == copy.from && last->to == copy.to && last->source + last->tiles == copy.source &&
      last->destination + last->tiles == copy.destination) {
    last->tiles += copy.tiles;
  } else {
    copies_.push_back(copy);
  }
}

void ScheduleBuilder::add_launches(int rank, const Launches& launches) {
  RankSchedule& mine = schedule_.ranks[rank];
  mine.launch_starts = {0};
  for (const auto& tasks : launches) {
    mine.tasks.insert(mine.tasks.end(), tasks.begin(), tasks.end());
    mine.launch_starts.push_back(count_of(mine.tasks));
  }
}

void ScheduleBuilder::add_merge(int head, int block, std::span<const int> parts) {
  RankSchedule& home = schedule_.ranks[plan.home[block]];
  home.merges.push_back({head, place_at_home[block], count_of(home.merge_parts), count_of(parts)});
  home.merge_parts.insert(home.merge_parts.end(), parts.begin(), parts.end());
}

void ScheduleBuilder::emit(Instruction::Kind kind, int index, Lane lane) {
  schedule_.program.push_back({kind, index, lane});
  if (kind == Instruction::Kind::send && index >= count_of(schedule_.exchanges))
    schedule_.exchanges.resize(index + 1);
}

void ScheduleBuilder::emit(Instruction::Kind kind, Instruction::Part part, int index) {
  schedule_.program.push_back({kind, index, Lane::compute, part});
}

void ScheduleBuilder::emit_inputs() {
  for (const Kind kind : {Kind::finish_earlier, Kind::pack_keys, Kind::pack_queries, Kind::pool})
    emit(kind);
  emit(Kind::pack_values, shape.heads);
  emit(Kind::choose_mask);
}

void ScheduleBuilder::choose_leads() {
  for (RankSchedule& rank : schedule_.ranks) rank.lead_blocks = rank.blocks / 2;
}

kernels::AttentionTask ScheduleBuilder::task_for(int rank, int head, int block) const {
  return {query_tiles[rank][head][block], head, static_cast<int>(mask.row_index(head, block)),
          kAllKeys};
}

void ScheduleBuilder::write_tile_tables(int rank, const std::vector<int>& block_lengths) {
  RankSchedule& mine = schedule_.ranks[rank];
  mine.query_tiles = mine.key_tiles = Table<std::int32_t>(blocks[rank].size(), shape.heads);
  mine.keys = Table<kernels::KeyBlock>(shape.heads, mask.blocks());
  for (int head = 0; head < shape.heads; ++head) {
    for (int block = 0; block < mask.blocks(); ++block) {
      mine.keys[head][block] = {key_tiles[rank][head][block],
                                static_cast<std::int16_t>(block_lengths[block])};
    }
    for (const int block : blocks[rank]) {
      mine.query_tiles[place_at_home[block]][head] = query_tiles[rank][head][block];
      mine.key_tiles[place_at_home[block]][head] = key_tiles[rank][head][block];
    }
  }
  mine.memory_bytes = memory_for_tiles(mine.tile_count, shape);
}

// A tile is rounded once, and one that arrived FP8 is passed on as it came.
void ScheduleBuilder::write_conversions(int rank) {
  RankSchedule& mine = schedule_.ranks[rank];
  const int key_tile_count = std::ranges::max(key_tiles[rank].values()) + 2;
  mine.memory_bytes += key_tile_count * static_cast<std::size_t>(key_tile_bytes(shape));
  std::vector<bool> is_fp8(key_tile_count);
  mine.conversion_starts = {0};
  for (int list = 0; list < 2 * count_of(schedule_.exchanges); ++list) {
    const bool restores = list % 2 == 1;
    for (const TileCopy& copy : copies_) {
      if (copy.load != Load::keys || copy.exchange != list / 2 ||
          (restores ? copy.to : copy.from) != rank)
        continue;
      const int first = restores ? copy.destination : copy.source;
      for (int tile = first; tile < first + copy.tiles; ++tile) {
        if (!is_fp8[tile]) mine.conversions.push_back(tile);
        is_fp8[tile] = true;
      }
    }
    mine.conversion_starts.push_back(count_of(mine.conversions));
  }
}

void ScheduleBuilder::write_roundings(int rank) {
  RankSchedule& mine = schedule_.ranks[rank];
  std::vector<bool> has_query(mine.tile_count);
  Table<std::uint64_t> has_key(shape.heads, mask.row_words());
  mine.rounding_starts = {0};
  for (int launch = 0; launch + 1 < count_of(mine.launch_starts); ++launch) {
    for (int index = mine.launch_starts[launch]; index < mine.launch_starts[launch + 1]; ++index) {
      const kernels::AttentionTask& task = mine.tasks[index];
      if (!has_query[task.query_tile]) mine.roundings.push_back(task.query_tile);
      has_query[task.query_tile] = true;
      for (int word = 0; word < mask.row_words(); ++word) {
        const std::uint64_t read = mask.words()[task.mask_row * mask.row_words() + word] &
                                   mine.filters[task.filter_row * mask.row_words() + word];
        for_each_bit(read & ~has_key[task.head][word], [&](int key) {
          mine.roundings.push_back(key_tiles[rank][task.head][64 * word + key]);
        });
        has_key[task.head][word] |= read;
      }
    }
    mine.rounding_starts.push_back(count_of(mine.roundings));
  }
}

void ScheduleBuilder::write_exchanges() {
  const auto full_bytes = static_cast<std::size_t>(tile_bytes(shape));
  for (const TileCopy& copy : copies_) {
    const bool is_fp8 = copy.load == Load::keys && shape.wire == WireFormat::fp8;
    const std::size_t bytes = copy.load == Load::log_sums ? shape.block_size * sizeof(float)
                              : is_fp8 ? static_cast<std::size_t>(key_tile_bytes(shape))
                                       : full_bytes;
    const auto offset = [&](int rank, int tile) {
      const int tiles = schedule_.ranks[rank].tile_count;
      if (copy.load == Load::log_sums) return tiles * full_bytes + tile * bytes;
      return (is_fp8 ? memory_for_tiles(tiles, shape) : 0) + tile * bytes;
    };
    schedule_.exchanges[copy.exchange].add({copy.from, copy.to, offset(copy.from, copy.source),
                                            offset(copy.to, copy.destination), copy.tiles * bytes});
  }
}

Schedule ScheduleBuilder::finish(const std::vector<int>& block_lengths) && {
  for (int rank = 0; rank < plan.ranks; ++rank) {
    write_tile_tables(rank, block_lengths);
    RankSchedule& mine = schedule_.ranks[rank];
    const auto rest = std::ranges::partition(mine.merges, [&](const kernels::MergeTask& merge) {
      return merge.output_block < mine.lead_blocks;
    });
    mine.lead_merges = count_of(mine.merges) - count_of(rest);
    if (shape.qk == QkFormat::int8) write_roundings(rank);
    if (shape.wire == WireFormat::fp8 && plan.ranks > 1) write_conversions(rank);
  }
  write_exchanges();
  return std::move(schedule_);
}

}  // namespace sparsp
