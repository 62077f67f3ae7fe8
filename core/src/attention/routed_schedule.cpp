#include <algorithm>
#include <array>
#include <map>

#include "attention/schedule_builder.hpp"
#include "attention/stages.hpp"

// Tiles are laid out in the order in which they travel, so that most copies are long.
// Launch 0 needs nothing from other ranks, and launch 1 + s is stage s.

namespace sparsp {
namespace {

using kernels::AttentionTask;
using Kind = Instruction::Kind;
using Load = ScheduleBuilder::Load;

int keys_of(int stage) { return 3 * stage; }
int queries_of(int stage) { return 3 * stage + 1; }
int results_of(int stage) { return 3 * stage + 2; }

/// One block of one head, on its way from its home.
struct Parcel {
  int stage = 0;
  RankSet turn = 0;  ///< `to`, rotated so that each sender starts with another receiver.
  RankSet to = 0;
  int head = 0;
  int block = 0;
};

class RoutedSchedule {
 public:
  RoutedSchedule(ScheduleBuilder& builder, const Routing& routing, int count)
      : builder_(builder),
        plan_(builder.plan),
        routing_(routing),
        count_(count),
        stages_(plan_, routing, builder.mask, count) {}

  void build() {
    scatter(Load::keys, routing_.key_ranks, stages_.of_keys, builder_.key_tiles);
    scatter(Load::rows, routing_.query_ranks, stages_.of_queries, builder_.query_tiles);
    for (int rank = 0; rank < plan_.ranks; ++rank) add_tasks(rank);
    for (int head = 0; head < builder_.shape.heads; ++head) {
      for (const int block : plan_.split_rows)
        builder_.add_merge(head, block, parts_[{head, block}]);
    }
    count_ == 1 ? emit_in_turn() : emit_pipeline();
  }

 private:
  [[nodiscard]] std::vector<Parcel> parcels_of(int home, const Table<RankSet>& wanted_by,
                                               const Table<int>& due) const {
    std::vector<Parcel> parcels;
    for (int head = 0; head < builder_.shape.heads; ++head) {
      for (const int block : builder_.blocks[home]) {
        const RankSet to = wanted_by[head][block] & ~bit(home);
        parcels.push_back(
            {to == 0 ? count_ : due[head][block], std::rotr(to, home), to, head, block});
      }
    }
    if (plan_.ranks > 1) {
      std::ranges::stable_sort(parcels, {},
                               [](const Parcel& p) { return std::pair(p.stage, p.turn); });
    }
    return parcels;
  }

  void scatter(Load load, const Table<RankSet>& wanted_by, const Table<int>& due,
               std::vector<Table<int>>& places) {
    const bool are_keys = load == Load::keys;
    const int tiles = are_keys ? 2 : 1;
    for (int home = 0; home < plan_.ranks; ++home) {
      const std::vector<Parcel> parcels = parcels_of(home, wanted_by, due);
      for (const Parcel& parcel : parcels) {
        places[home][parcel.head][parcel.block] = builder_.allocate(home, tiles);
        if (are_keys && parcel.stage == 0) first_heads_ = std::max(first_heads_, parcel.head + 1);
      }
      for (int to = 0; to < plan_.ranks; ++to) {
        for (const Parcel& parcel : parcels) {
          if (parcel.to == 0) break;
          if ((parcel.to & bit(to)) == 0) continue;
          const int place = places[to][parcel.head][parcel.block] = builder_.allocate(to, tiles);
          builder_.add_copy({load, are_keys ? keys_of(parcel.stage) : queries_of(parcel.stage),
                             home, to, places[home][parcel.head][parcel.block], place, tiles});
        }
      }
    }
  }

  void add_split_part(int rank, const StagedRow& row, AttentionTask& task) {
    const int home = plan_.home[row.block];
    task.filter_row = builder_.add_filter(rank, keys_of_split_rows(plan_, row.head)[rank]);
    task.result_tile = builder_.allocate(rank, 1);
    const int part = parts_[{row.head, row.block}].emplace_back(
        rank == home ? task.result_tile : builder_.allocate(home, 1));
    if (rank == home) return;
    for (const Load load : {Load::rows, Load::log_sums}) {
      builder_.add_copy({load, results_of(row.stage), rank, home, task.result_tile, part});
    }
  }

  void add_tasks(int rank) {
    ScheduleBuilder::Launches launches(1 + count_);
    std::vector<std::array<int, 4>> returns;  // stage, tile, head, block
    for (const StagedRow& row : stages_.rows[rank]) {
      AttentionTask task = builder_.task_for(rank, row.head, row.block);
      if (routing_.is_split[row.block]) {
        add_split_part(rank, row, task);
      } else if (plan_.home[row.block] != rank) {
        // The result replaces the query, here and at the home, so it is in send order already.
        task.result_tile = task.query_tile;
        returns.push_back({row.stage, task.result_tile, row.head, row.block});
      } else {
        task.output_block = builder_.place_at_home[row.block];
      }
      if (row.starts_early && row.stage >= 0) {
        AttentionTask& early = launches[0].emplace_back(task);
        early.filter_row = ScheduleBuilder::kLocalKeys;
        early.result_tile = task.resume_tile = builder_.allocate(rank, 1);
        task.filter_row = ScheduleBuilder::kRemoteKeys;
      }
      launches[1 + row.stage].push_back(task);
    }
    std::ranges::sort(returns);
    for (const auto& [stage, tile, head, block] : returns) {
      const int home = plan_.home[block];
      const int place = builder_.query_tiles[home][head][block];
      builder_.add_copy({Load::rows, results_of(stage), rank, home, tile, place});
      builder_.add_merge(head, block, std::array{place});
    }
    builder_.add_launches(rank, launches);
  }

  void emit_in_turn() {
    builder_.emit(Kind::pack_keys);
    builder_.emit(Kind::pack_values, builder_.shape.heads);
    builder_.emit(Kind::pack_queries);
    builder_.emit(Kind::send, keys_of(0));
    builder_.emit(Kind::send, queries_of(0));
    emit_stage(0, Lane::compute);
    builder_.emit(Kind::receive, results_of(0));
  }

  // A norm across all heads keeps queries and keys from being projected a few heads at a time.
  void emit_pipeline() {
    const int heads = builder_.shape.heads;
    builder_.emit(Kind::pack_keys);
    builder_.emit(Kind::pack_values, 2 * first_heads_ <= heads ? first_heads_ : heads);
    builder_.emit(Kind::send, keys_of(0));
    builder_.emit(Kind::pack_queries);
    builder_.emit(Kind::send, queries_of(0));
    builder_.emit(Kind::pack_values, heads);
    for (int stage = 1; stage < count_; ++stage) {
      builder_.emit(Kind::send, keys_of(stage));
      builder_.emit(Kind::send, queries_of(stage));
    }
    builder_.emit(Kind::attend, 0);
    // On alternate lanes, a stage takes the multiprocessors that the one before leaves idle.
    // Keys that are restored from FP8 are ready on one lane only.
    const bool alternates = builder_.shape.wire == WireFormat::exact;
    builder_.emit(Kind::catch_up, 0, Lane::second_compute);
    for (int stage = 0; stage < count_; ++stage) {
      emit_stage(stage, alternates && stage % 2 == 1 ? Lane::second_compute : Lane::compute);
    }
    builder_.emit(Kind::catch_up);
    builder_.emit(Kind::receive, results_of(count_ - 1));
  }

  void emit_stage(int stage, Lane lane) {
    if (builder_.shape.wire == WireFormat::fp8) builder_.emit(Kind::receive, keys_of(stage), lane);
    builder_.emit(Kind::receive, queries_of(stage), lane);
    builder_.emit(Kind::attend, 1 + stage, lane);
    builder_.emit(Kind::send, results_of(stage), lane);
  }

  ScheduleBuilder& builder_;
  const Plan& plan_;
  const Routing& routing_;
  int count_;
  Stages stages_;
  int first_heads_ = 0;  ///< The first stage needs values from no head past these.
  std::map<std::pair<int, int>, std::vector<int>> parts_;  ///< Of each head's split rows.
};

}  // namespace

void build_routed(ScheduleBuilder& builder, const Routing& routing, int stages) {
  RoutedSchedule(builder, routing, stages).build();
}

}  // namespace sparsp
