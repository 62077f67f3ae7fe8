#include "attention/schedule_builder.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

namespace sparsp {

using Kind = Instruction::Kind;

ScheduleBuilder::ScheduleBuilder(const Plan& the_plan, std::shared_ptr<const BlockMask> the_mask,
                                 const AttentionShape& the_shape, const Masking& the_masking)
    : plan(the_plan),
      mask(*the_mask),
      shape(the_shape),
      masking(the_masking),
      held(blocks_by_rank(plan.home, plan.ranks)),
      blocks(plan.ranks),
      guests(plan.ranks),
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
    first_column_.push_back(rank == 0 ? 0 : first_column_.back() + count_of(blocks[rank - 1]));
    schedule_.ranks[rank].counts.own_blocks = count_of(blocks[rank]);
    std::vector<std::uint64_t> filter(mask.row_words(), ~std::uint64_t{0});
    add_filter(rank, filter);
    add_filter(rank, held[rank]);
    std::ranges::transform(held[rank], filter.begin(), std::bit_not());
    add_filter(rank, filter);
  }
}

int ScheduleBuilder::allocate(int rank, int tiles) {
  int& count = schedule_.ranks[rank].counts.inputs;
  return std::exchange(count, count + tiles);
}

int ScheduleBuilder::allocate_result(int rank) {
  return shape.format == TileFormat::exact ? allocate(rank, 1)
                                           : schedule_.ranks[rank].counts.results++;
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

void ScheduleBuilder::add_unsent(const TileCopy& copy, int head, int block) {
  unsent_.push_back(copy);
  schedule_.unsent.push_back({copy.exchange, head, block});
}

void ScheduleBuilder::add_bytes(int exchange, const Copy& copy) {
  schedule_.gathers = true;
  schedule_.exchanges.resize(exchange + 1);
  schedule_.exchanges[exchange].add(copy);
}

void ScheduleBuilder::add_launches(int rank, const Launches& launches) {
  RankSchedule& mine = schedule_.ranks[rank];
  // Text attends to every key, so at a launch's end its rows would keep most of the card waiting.
  std::unordered_set<int> text_rows;
  for (int head = 0; head < shape.heads; ++head) {
    for (int block = mask.blocks() - shape.text_blocks; block < mask.blocks(); ++block)
      text_rows.insert(task_for(rank, head, block).mask_row);
  }
  mine.launch_starts = {0};
  for (const auto& tasks : launches) {
    const auto first = mine.tasks.insert(mine.tasks.end(), tasks.begin(), tasks.end());
    std::stable_partition(first, mine.tasks.end(), [&](const kernels::AttentionTask& task) {
      return text_rows.contains(task.mask_row);
    });
    mine.launch_starts.push_back(count_of(mine.tasks));
  }
}

void ScheduleBuilder::add_merge(int head, int block, std::span<const int> parts) {
  RankSchedule& home = schedule_.ranks[plan.home[block]];
  home.merges.push_back({head, place_at_home[block], count_of(home.merge_parts), count_of(parts)});
  home.merge_parts.insert(home.merge_parts.end(), parts.begin(), parts.end());
}

void ScheduleBuilder::add_return(int exchange, int rank, int head, int block, int result_tile) {
  const int home = plan.home[block];
  const int source = query_tiles[rank][head][block];
  const int place = query_tiles[home][head][block];
  if (rank != home) add_copy({Load::rows, exchange, rank, home, source, place});
  if (shape.format == TileFormat::exact) {
    add_merge(head, block, std::array{place});
    return;
  }
  RankSchedule& mine = schedule_.ranks[rank];
  mine.leaving_starts.resize(exchange + 1, count_of(mine.leaving));
  mine.leaving.push_back({.int8_tile = source, .result_tile = result_tile});
  schedule_.ranks[home].returning.push_back(
      {.int8_tile = place, .head = head, .output_block = place_at_home[block]});
}

void ScheduleBuilder::emit(Instruction::Kind kind, int index, Lane lane) {
  schedule_.program.push_back({kind, index, lane});
  if (kind == Instruction::Kind::send && index >= count_of(schedule_.exchanges))
    schedule_.exchanges.resize(index + 1);
}

void ScheduleBuilder::emit(Instruction::Kind kind, Instruction::Part part, int index) {
  schedule_.program.push_back({kind, index, Lane::compute, part});
}

void ScheduleBuilder::emit_packing() {
  const bool pools_values = masking.skipped == Skipped::summarised;
  emit(Kind::pack_keys);
  emit(pools_values ? Kind::pack_values : Kind::pack_queries, shape.heads);
  emit(Kind::pool);
  emit(pools_values ? Kind::pack_queries : Kind::pack_values, shape.heads);
}

void ScheduleBuilder::emit_inputs() {
  emit(Kind::finish_earlier);
  emit_packing();
  emit(Kind::choose_mask);
}

void ScheduleBuilder::choose_leads() {
  for (RankSchedule& rank : schedule_.ranks) rank.lead_blocks = rank.counts.own_blocks / 2;
}

kernels::AttentionTask ScheduleBuilder::task_for(int rank, int head, int block) const {
  const int row =
      masking.is_made_on_the_way
          ? (first_column_[plan.home[block]] + place_at_home[block]) * shape.heads + head
          : static_cast<int>(mask.row_index(head, block));
  return {query_tiles[rank][head][block], head, row, kAllKeys};
}

// Split rows have a first task on several ranks, but they skip nothing.
void ScheduleBuilder::add_summaries() {
  // Enough that a batch's last, partial wave costs little. A tile for every row would add half to
  // the memory.
  constexpr int kMostInBatch = 4096;
  const int batch = std::min(kMostInBatch, shape.heads * ceil_div(mask.blocks(), plan.ranks));
  for (int rank = 0; rank < plan.ranks; ++rank) {
    RankSchedule& mine = schedule_.ranks[rank];
    // The guard takes them first, for a tile of samples a head and the results of one head or more.
    mine.spare_tiles = shape.heads + std::max(batch, mine.counts.own_blocks);
    int& count = shape.format == TileFormat::exact ? mine.counts.inputs : mine.counts.results;
    mine.first_spare = std::exchange(count, count + mine.spare_tiles);
    for (int launch = 0; launch + 1 < count_of(mine.launch_starts); ++launch) {
      const int first = mine.launch_starts[launch];
      for (int task = first; task < mine.launch_starts[launch + 1]; ++task) {
        std::int32_t& resume = mine.tasks[task].resume_tile;
        if (resume < 0) resume = mine.first_spare + (task - first) % mine.spare_tiles;
      }
    }
  }
  // Two lanes would share the spare tiles.
  std::erase_if(schedule_.program,
                [](const Instruction& one) { return one.kind == Kind::catch_up; });
  for (Instruction& instruction : schedule_.program) {
    if (instruction.lane == Lane::second_compute) instruction.lane = Lane::compute;
  }
}

void ScheduleBuilder::write_tile_tables(int rank, const std::vector<int>& block_lengths) {
  RankSchedule& mine = schedule_.ranks[rank];
  std::vector<int> packed = blocks[rank];
  packed.insert(packed.end(), guests[rank].begin(), guests[rank].end());
  mine.query_tiles = Table<std::int32_t>(blocks[rank].size(), shape.heads);
  mine.key_tiles = Table<std::int32_t>(packed.size(), shape.heads);
  mine.keys = Table<kernels::KeyBlock>(shape.heads, mask.blocks());
  for (int head = 0; head < shape.heads; ++head) {
    for (int block = 0; block < mask.blocks(); ++block) {
      mine.keys[head][block] = {key_tiles[rank][head][block],
                                static_cast<std::int16_t>(block_lengths[block])};
    }
    for (const int block : blocks[rank])
      mine.query_tiles[place_at_home[block]][head] = query_tiles[rank][head][block];
    for (int i = 0; i < count_of(packed); ++i)
      mine.key_tiles[i][head] = key_tiles[rank][head][packed[i]];
  }
  for (const int block : packed) mine.block_lengths.push_back(block_lengths[block]);
  mine.memory_bytes = TileMemory(shape, mine.counts).bytes();
}

void ScheduleBuilder::write_exchanges() {
  std::vector<TileMemory> memories;
  memories.reserve(plan.ranks);
  for (const RankSchedule& rank : schedule_.ranks) memories.emplace_back(shape, rank.counts);
  const auto in_bytes = [&](const TileCopy& copy) {
    const auto offset = [&](int rank, int tile) {
      if (copy.load == Load::log_sums) return memories[rank].log_sums(tile);
      return copy.load == Load::partial_rows ? memories[rank].result(tile)
                                             : memories[rank].input(tile);
    };
    const std::size_t source = offset(copy.from, copy.source);
    return Copy{copy.from, copy.to, source, offset(copy.to, copy.destination),
                offset(copy.from, copy.source + copy.tiles) - source};
  };
  for (const TileCopy& copy : copies_) schedule_.exchanges[copy.exchange].add(in_bytes(copy));
  for (std::size_t i = 0; i < unsent_.size(); ++i) schedule_.unsent[i].copy = in_bytes(unsent_[i]);
}

Schedule ScheduleBuilder::finish(const std::vector<int>& block_lengths) && {
  for (int rank = 0; rank < plan.ranks; ++rank) {
    write_tile_tables(rank, block_lengths);
    RankSchedule& mine = schedule_.ranks[rank];
    const auto put_lead_first = [&](auto& tasks) {
      const auto is_of_lead = [&](const auto& task) {
        return task.output_block < mine.lead_blocks;
      };
      return count_of(tasks) - count_of(std::ranges::partition(tasks, is_of_lead));
    };
    mine.lead_merges = put_lead_first(mine.merges);
    mine.lead_returning = put_lead_first(mine.returning);
    mine.leaving_starts.resize(schedule_.exchanges.size() + 1, count_of(mine.leaving));
  }
  write_exchanges();
  return std::move(schedule_);
}

}  // namespace sparsp
