#include "attention/schedule.hpp"

#include <algorithm>
#include <utility>

#include "plan/cost.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

using kernels::AttentionTask;
using Kind = Instruction::Kind;

// The first rows of every rank's filters.
constexpr int kAllKeys = 0;
constexpr int kLocalKeys = 1;
constexpr int kRemoteKeys = 2;

/// One block of one head, on its way from its home.
struct Parcel {
  int stage = 0;
  RankSet turn = 0;  ///< `to`, rotated so that each sender starts with another receiver.
  RankSet to = 0;
  int head = 0;
  int block = 0;
};

/// Fills the tables of a schedule. Tiles are laid out in the order in which they travel, so that
/// most copies are long.
class Builder {
 public:
  Builder(const Plan& plan, const Routing& routing, std::shared_ptr<const BlockMask> mask,
          const AttentionShape& shape, const std::vector<int>& block_lengths)
      : plan_(plan),
        mask_(*mask),
        shape_(shape),
        lengths_(block_lengths),
        routing_(routing),
        tile_bytes_(static_cast<std::size_t>(tile_bytes(shape))),
        held_(blocks_by_rank(plan.home, plan.ranks)),
        blocks_(plan.ranks),
        place_at_home_(mask_.blocks()),
        key_tiles_(plan.ranks, Table<int>(shape.heads, mask_.blocks(), -1)),
        query_tiles_(key_tiles_) {
    schedule_.mask = std::move(mask);
    schedule_.ranks.resize(plan.ranks);
    for (int block = 0; block < mask_.blocks(); ++block) {
      place_at_home_[block] = count_of(blocks_[plan.home[block]]);
      blocks_[plan.home[block]].push_back(block);
    }
    for (int rank = 0; rank < plan.ranks; ++rank) {
      std::vector<std::uint64_t> filter(mask_.row_words(), ~std::uint64_t{0});
      add_filter(rank, filter);
      add_filter(rank, held_[rank]);
      std::ranges::transform(held_[rank], filter.begin(), std::bit_not());
      add_filter(rank, filter);
    }
  }

  Schedule build() && {
    if (plan_.strategy == Strategy::ring && plan_.ranks > 1) {
      build_ring();
    } else {
      build_routed();
    }
    for (int rank = 0; rank < plan_.ranks; ++rank) write_tile_tables(rank);
    return std::move(schedule_);
  }

 private:
  struct LogSumCopy {
    int exchange, from, to, source_tile, destination_tile;
  };

  int allocate(int rank, int tiles) {
    return std::exchange(schedule_.ranks[rank].tile_count,
                         schedule_.ranks[rank].tile_count + tiles);
  }

  int add_filter(int rank, Bits keys) {
    auto& filters = schedule_.ranks[rank].filters;
    filters.insert(filters.end(), keys.begin(), keys.end());
    return count_of(filters) / mask_.row_words() - 1;
  }

  void add_copy(int exchange, int from, int to, int source, int destination, int tiles) {
    schedule_.exchanges[exchange].add(
        {from, to, source * tile_bytes_, destination * tile_bytes_, tiles * tile_bytes_});
  }

  void emit(Kind kind, int index = 0) { schedule_.program.push_back({kind, index}); }

  [[nodiscard]] AttentionTask task_for(int rank, int head, int block) const {
    return {query_tiles_[rank][head][block], head, static_cast<int>(mask_.row_index(head, block)),
            kAllKeys};
  }

  void add_launches(int rank, const std::vector<std::vector<AttentionTask>>& launches) {
    RankSchedule& mine = schedule_.ranks[rank];
    mine.launch_starts = {0};
    for (const auto& tasks : launches) {
      mine.tasks.insert(mine.tasks.end(), tasks.begin(), tasks.end());
      mine.launch_starts.push_back(count_of(mine.tasks));
    }
  }

  void write_tile_tables(int rank) {
    RankSchedule& mine = schedule_.ranks[rank];
    mine.query_tiles = mine.key_tiles = Table<std::int32_t>(blocks_[rank].size(), shape_.heads);
    mine.keys = Table<kernels::KeyBlock>(shape_.heads, mask_.blocks());
    for (int head = 0; head < shape_.heads; ++head) {
      for (int block = 0; block < mask_.blocks(); ++block) {
        mine.keys[head][block] = {key_tiles_[rank][head][block],
                                  static_cast<std::int16_t>(lengths_[block])};
      }
      for (const int block : blocks_[rank]) {
        mine.query_tiles[place_at_home_[block]][head] = query_tiles_[rank][head][block];
        mine.key_tiles[place_at_home_[block]][head] = key_tiles_[rank][head][block];
      }
    }
  }

  // ---- Plans that route by demand, and Ulysses. Stage s uses three exchanges.

  static int keys_of(int stage) { return 3 * stage; }
  static int queries_of(int stage) { return 3 * stage + 1; }
  static int results_of(int stage) { return 3 * stage + 2; }

  /// Cuts each rank's heads into stages of about equal work.
  void choose_stages() {
    const bool is_pipelined = plan_.ranks > 1 && plan_.strategy != Strategy::ulysses;
    stages_ = is_pipelined ? std::min(kMostStages, shape_.heads) : 1;
    stage_ = Table<int>(shape_.heads, plan_.ranks);
    for (int rank = 0; rank < plan_.ranks; ++rank) {
      std::int64_t total = 1;
      for (int head = 0; head < shape_.heads; ++head) total += routing_.work[head][rank];
      std::int64_t before = 0;
      int stage = -1;
      for (int head = 0; head < shape_.heads; ++head) {
        const std::int64_t work = routing_.work[head][rank];
        const auto due = static_cast<int>((2 * before + work) * stages_ / (2 * total));
        if (work > 0) stage = std::min(due, stage + 1);  // an empty stage would hide nothing
        stage_[head][rank] = std::max(stage, 0);
        before += work;
      }
    }
  }

  [[nodiscard]] std::vector<Parcel> parcels_of(int home, const Table<RankSet>& wanted_by) const {
    std::vector<Parcel> parcels;
    for (int head = 0; head < shape_.heads; ++head) {
      for (const int block : blocks_[home]) {
        const RankSet to = wanted_by[head][block] & ~bit(home);
        int stage = stages_;
        for_each_bit(to, [&](int rank) { stage = std::min(stage, stage_[head][rank]); });
        parcels.push_back({stage, std::rotr(to, home), to, head, block});
      }
    }
    if (plan_.ranks > 1) {
      std::ranges::stable_sort(parcels, {},
                               [](const Parcel& p) { return std::pair(p.stage, p.turn); });
    }
    return parcels;
  }

  void scatter(const Table<RankSet>& wanted_by, int tiles, int (*exchange_of)(int),
               std::vector<Table<int>>& places) {
    for (int home = 0; home < plan_.ranks; ++home) {
      const std::vector<Parcel> parcels = parcels_of(home, wanted_by);
      for (const Parcel& parcel : parcels)
        places[home][parcel.head][parcel.block] = allocate(home, tiles);
      for (int to = 0; to < plan_.ranks; ++to) {
        for (const Parcel& parcel : parcels) {
          if (parcel.to == 0) break;
          if ((parcel.to & bit(to)) == 0) continue;
          const int place = places[to][parcel.head][parcel.block] = allocate(to, tiles);
          add_copy(exchange_of(parcel.stage), home, to, places[home][parcel.head][parcel.block],
                   place, tiles);
        }
      }
    }
  }

  /// Launch 0 needs nothing from other ranks; launch 1 + s is stage s.
  void add_home_task(int rank, int head, int block,
                     std::vector<std::vector<AttentionTask>>& launches) {
    AttentionTask task = task_for(rank, head, block);
    task.output_block = place_at_home_[block];
    const int stage = stage_[head][rank];
    const Bits row = mask_.row(head, block);
    const int local = plan_.ranks > 1 && stages_ > 1 ? count_common(row, held_[rank]) : 0;
    if (local > 0 && local == count_bits(row)) {
      launches[0].push_back(task);
      return;
    }
    if (local > 0 && stage == 0) {
      // Something to do while the first keys are on the wire.
      AttentionTask early = task;
      early.filter_row = kLocalKeys;
      early.result_tile = task.resume_tile = allocate(rank, 1);
      task.filter_row = kRemoteKeys;
      launches[0].push_back(early);
    }
    launches[1 + stage].push_back(task);
  }

  void add_tasks(int rank) {
    std::vector<std::vector<AttentionTask>> launches(1 + stages_);
    std::vector<std::array<int, 4>> returns;  // stage, tile, head, block
    for (int head = 0; head < shape_.heads; ++head) {
      const int stage = stage_[head][rank];
      for (int block = 0; block < mask_.blocks(); ++block) {
        if (routing_.is_split[block] || plan_.site[head][block] != rank) continue;
        if (plan_.home[block] == rank) {
          add_home_task(rank, head, block, launches);
          continue;
        }
        // The result replaces the query, here and at the home, so it is in send order already.
        AttentionTask task = task_for(rank, head, block);
        task.result_tile = task.query_tile;
        launches[1 + stage].push_back(task);
        returns.push_back({stage, task.result_tile, head, block});
      }
    }
    std::ranges::sort(returns);
    for (const auto& [stage, tile, head, block] : returns) {
      const int home = plan_.home[block];
      add_copy(results_of(stage), rank, home, tile, query_tiles_[home][head][block], 1);
      add_merge(head, block, std::array{query_tiles_[home][head][block]});
    }
    // These rows are the longest, so they start first.
    for (const auto& [stage, task] : split_tasks_[rank]) {
      launches[1 + stage].insert(launches[1 + stage].begin(), task);
    }
    add_launches(rank, launches);
  }

  void add_merge(int head, int block, std::span<const int> parts) {
    RankSchedule& home = schedule_.ranks[plan_.home[block]];
    home.merges.push_back(
        {head, place_at_home_[block], count_of(home.merge_parts), count_of(parts)});
    home.merge_parts.insert(home.merge_parts.end(), parts.begin(), parts.end());
  }

  void add_split_row(int head, int block, const Table<std::uint64_t>& keys_at) {
    const int home = plan_.home[block];
    std::vector<int> parts;
    for_each_bit(routing_.query_ranks[head][block], [&](int rank) {
      AttentionTask task = task_for(rank, head, block);
      task.filter_row = add_filter(rank, keys_at[rank]);
      task.result_tile = allocate(rank, 1);
      split_tasks_[rank].emplace_back(stage_[head][rank], task);
      parts.push_back(rank == home ? task.result_tile : allocate(home, 1));
      if (rank == home) return;
      const int exchange = results_of(stage_[head][rank]);
      add_copy(exchange, rank, home, task.result_tile, parts.back(), 1);
      log_sum_copies_.push_back({exchange, rank, home, task.result_tile, parts.back()});
    });
    add_merge(head, block, parts);
  }

  /// Must come last: the log-sum-exps lie behind all tiles.
  void add_log_sum_copies() {
    const std::size_t bytes = shape_.block_size * sizeof(float);
    const auto offset = [&](int rank, int tile) {
      return schedule_.ranks[rank].tile_count * tile_bytes_ + tile * bytes;
    };
    for (const LogSumCopy& copy : log_sum_copies_) {
      schedule_.exchanges[copy.exchange].add({copy.from, copy.to,
                                              offset(copy.from, copy.source_tile),
                                              offset(copy.to, copy.destination_tile), bytes});
    }
  }

  void build_routed() {
    choose_stages();
    schedule_.exchanges.resize(keys_of(stages_));
    scatter(routing_.key_ranks, 2, keys_of, key_tiles_);
    scatter(routing_.query_ranks, 1, queries_of, query_tiles_);
    split_tasks_.resize(plan_.ranks);
    for (int head = 0; head < shape_.heads && !plan_.split_rows.empty(); ++head) {
      const Table<std::uint64_t> keys_at = blocks_by_rank(plan_.site[head], plan_.ranks);
      for (const int block : plan_.split_rows) add_split_row(head, block, keys_at);
    }
    for (int rank = 0; rank < plan_.ranks; ++rank) add_tasks(rank);
    add_log_sum_copies();

    // Our plans send the first keys while the queries are still being projected.
    const bool sends_early = plan_.strategy != Strategy::ulysses;
    emit(Kind::pack_keys);
    if (sends_early) emit(Kind::send, keys_of(0));
    emit(Kind::pack_queries);
    for (int stage = 0; stage < stages_; ++stage) {
      if (stage > 0 || !sends_early) emit(Kind::send, keys_of(stage));
      emit(Kind::send, queries_of(stage));
    }
    emit(Kind::attend, 0);
    for (int stage = 0; stage < stages_; ++stage) {
      emit(Kind::receive, keys_of(stage));
      emit(Kind::receive, queries_of(stage));
      emit(Kind::attend, 1 + stage);
      emit(Kind::send, results_of(stage));
    }
    for (int stage = 0; stage < stages_; ++stage) emit(Kind::receive, results_of(stage));
  }

  // ---- Ring. Launch s uses the keys from s ranks back, which exchange s passes on.

  void add_ring_tasks(int rank) {
    std::vector<std::vector<AttentionTask>> launches(plan_.ranks);
    const int first_filter = add_filter(rank, held_[0]);
    for (int origin = 1; origin < plan_.ranks; ++origin) add_filter(rank, held_[origin]);
    for (int head = 0; head < shape_.heads; ++head) {
      for (const int block : blocks_[rank]) {
        query_tiles_[rank][head][block] = allocate(rank, 1);
        const int partial = allocate(rank, 1);
        int last_hop = 0;
        for (int hop = 0; hop < plan_.ranks; ++hop) {
          const int origin = (rank - hop + plan_.ranks) % plan_.ranks;
          if (hop > 0 && count_common(mask_.row(head, block), held_[origin]) == 0) continue;
          AttentionTask& task = launches[last_hop = hop].emplace_back(task_for(rank, head, block));
          task.filter_row = first_filter + origin;
          task.resume_tile = hop > 0 ? partial : -1;
          task.result_tile = partial;
        }
        launches[last_hop].back().result_tile = -1;
        launches[last_hop].back().output_block = place_at_home_[block];
      }
    }
    add_launches(rank, launches);
  }

  void build_ring() {
    const int ranks = plan_.ranks;
    schedule_.exchanges.resize(ranks - 1);
    for (int origin = 0; origin < ranks; ++origin) {
      const int tiles = 2 * shape_.heads * count_of(blocks_[origin]);
      int previous = 0;
      for (int hop = 0; hop < ranks; ++hop) {
        const int rank = (origin + hop) % ranks;
        int tile = allocate(rank, tiles);
        if (hop > 0) add_copy(hop - 1, (rank + ranks - 1) % ranks, rank, previous, tile, tiles);
        previous = tile;
        for (int head = 0; head < shape_.heads; ++head) {
          for (const int block : blocks_[origin])
            key_tiles_[rank][head][block] = std::exchange(tile, tile + 2);
        }
      }
    }
    for (int rank = 0; rank < ranks; ++rank) add_ring_tasks(rank);
    emit(Kind::pack_keys);
    emit(Kind::pack_queries);
    for (int hop = 0; hop < ranks; ++hop) {
      if (hop > 0) emit(Kind::receive, hop - 1);
      if (hop + 1 < ranks) emit(Kind::send, hop);
      emit(Kind::attend, hop);
    }
  }

  const Plan& plan_;
  const BlockMask& mask_;
  const AttentionShape& shape_;
  const std::vector<int>& lengths_;
  const Routing& routing_;
  std::size_t tile_bytes_;
  Table<std::uint64_t> held_;
  std::vector<std::vector<int>> blocks_;  ///< [home]
  std::vector<int> place_at_home_;
  std::vector<Table<int>> key_tiles_;  ///< [rank][head][block]
  std::vector<Table<int>> query_tiles_;
  int stages_ = 1;
  Table<int> stage_;                                                     ///< [head][rank]
  std::vector<std::vector<std::pair<int, AttentionTask>>> split_tasks_;  ///< [rank]: stage and task
  std::vector<LogSumCopy> log_sum_copies_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const Plan& plan, const Routing& routing,
                       std::shared_ptr<const BlockMask> mask, const AttentionShape& shape,
                       const std::vector<int>& block_lengths) {
  return Builder(plan, routing, std::move(mask), shape, block_lengths).build();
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
