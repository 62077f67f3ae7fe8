#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "attention/chunks.hpp"
#include "attention/schedule_builder.hpp"

// Tiles are laid out in the order in which they travel, so that most copies are long.
// Launch 0 needs nothing from other ranks, and launch 1 + s is chunk s.

namespace sparsp {
namespace {

using kernels::AttentionTask;
using Kind = Instruction::Kind;
using Load = ScheduleBuilder::Load;

using Part = Instruction::Part;

// The first exchanges. Keys go ahead of their queries where that starts the wire sooner.
constexpr int kLeadKeys = 0;
constexpr int kLeadQueries = 1;
constexpr int kFirstKeys = 2;
constexpr int kStaysAtHome = INT_MAX;

int inputs_of(int chunk) { return 3 + chunk; }

/// One block of one head, on its way from its home.
struct Parcel {
  int exchange = 0;
  RankSet turn = 0;  ///< `to`, rotated so that each sender starts with another receiver.
  int chunk = 0;
  RankSet to = 0;
  int head = 0;
  int block = 0;
};

using Parcels = std::vector<std::vector<Parcel>>;  // [home]

class RoutedSchedule {
 public:
  RoutedSchedule(ScheduleBuilder& builder, const Routing& routing, Pipelining pipelining)
      : builder_(builder),
        plan_(builder.plan),
        routing_(routing),
        pipelining_(pipelining),
        count_(pipelining.chunks),
        chunks_(plan_, routing, builder.mask, count_, builder.masking.is_predicted) {
    if (pipelining.has_lead) builder.choose_leads();
    for (int head = 0; head < builder.shape.heads; ++head)
      split_keys_.push_back(keys_of_split_rows(plan_, head));
  }

  void build() {
    const Parcels keys = place_at_homes(
        Load::keys, builder_.masking.is_predicted ? keys_sent_ahead() : routing_.key_ranks,
        chunks_.of_keys);
    const Parcels queries = place_at_homes(Load::rows, routing_.query_ranks, chunks_.of_queries);
    scatter(Load::keys, keys);
    scatter(Load::rows, queries);
    for (int rank = 0; rank < plan_.ranks && builder_.masking.is_predicted; ++rank)
      place_unsent(rank);
    for (int rank = 0; rank < plan_.ranks; ++rank) add_tasks(rank);
    for (int head = 0; head < builder_.shape.heads; ++head) {
      for (const int block : plan_.split_rows)
        builder_.add_merge(head, block, parts_[{head, block}]);
    }
    count_ == 1 ? emit_in_turn() : emit_pipeline();
    emit_results();
  }

 private:
  [[nodiscard]] int results_of(int chunk) const { return inputs_of(count_) + chunk; }
  [[nodiscard]] int late_results() const { return results_of(count_); }
  [[nodiscard]] int first_missed() const { return late_results() + 1; }
  [[nodiscard]] static int tiles_of(Load load) { return load == Load::keys ? 2 : 1; }
  [[nodiscard]] std::vector<Table<int>>& places_of(Load load) const {
    return load == Load::keys ? builder_.key_tiles : builder_.query_tiles;
  }

  [[nodiscard]] int exchange_of_input(Load load, int block, int chunk) const {
    if (pipelining_.sends_lead_early && builder_.is_lead(block))
      return load == Load::keys ? kLeadKeys : kLeadQueries;
    return load == Load::keys && chunk == 0 ? kFirstKeys : inputs_of(chunk);
  }

  [[nodiscard]] int exchange_of_result(const ChunkRow& row) const {
    return pipelining_.has_lead && !builder_.is_lead(row.block) ? late_results()
                                                                : results_of(row.chunk);
  }

  /// Where a head may miss keys, a prediction sends only those that leave before the mask is made,
  /// and that several rows wanted: one row's choice is often gone by the next pass.
  [[nodiscard]] Table<RankSet> keys_sent_ahead() const {
    Table<RankSet> ahead = routing_.key_ranks;
    for (int head = 0; head < builder_.shape.heads; ++head) {
      const std::span<RankSet> ranks = ahead[head];
      const RankSet sites = ranks_among(plan_.site[head]);
      if (std::ranges::count(ranks, sites) == count_of(ranks)) continue;
      std::vector<RankSet> once(ranks.size());
      std::ranges::fill(ranks, 0);
      for (int query = 0; query < count_of(ranks); ++query) {
        const RankSet site = bit(plan_.site[head][query]);
        for_each_bit(builder_.mask.row(head, query), [&](int key) {
          ranks[key] |= once[key] & site;
          once[key] |= site;
        });
      }
      for (int key = 0; key < count_of(ranks); ++key) {
        if (exchange_of_input(Load::keys, key, chunks_.of_keys[head][key]) > kFirstKeys)
          ranks[key] = 0;
      }
    }
    return ahead;
  }

  [[nodiscard]] std::vector<Parcel> parcels_of(Load load, int home, const Table<RankSet>& wanted_by,
                                               const Table<int>& due) const {
    std::vector<Parcel> parcels;
    for (int head = 0; head < builder_.shape.heads; ++head) {
      for (const int block : builder_.blocks[home]) {
        const RankSet to = wanted_by[head][block] & ~bit(home);
        const int chunk = due[head][block];
        parcels.push_back({to == 0 ? kStaysAtHome : exchange_of_input(load, block, chunk),
                           std::rotr(to, home), chunk, to, head, block});
      }
    }
    if (plan_.ranks > 1) {
      std::ranges::stable_sort(
          parcels, {}, [](const Parcel& p) { return std::tuple(p.exchange, p.turn, p.chunk); });
    }
    return parcels;
  }

  Parcels place_at_homes(Load load, const Table<RankSet>& wanted_by, const Table<int>& due) {
    const Schedule* resting = builder_.masking.resting;
    Parcels all;
    for (int home = 0; home < plan_.ranks; ++home) {
      for (const Parcel& parcel : all.emplace_back(parcels_of(load, home, wanted_by, due))) {
        int& place = places_of(load)[home][parcel.head][parcel.block];
        place = builder_.allocate(home, tiles_of(load));
        if (resting != nullptr) {
          const RankSchedule& same = resting->ranks[home];
          place = (load == Load::keys
                       ? same.key_tiles
                       : same.query_tiles)[builder_.place_at_home[parcel.block]][parcel.head];
        }
        if (parcel.exchange == kFirstKeys) first_heads_ = std::max(first_heads_, parcel.head + 1);
      }
    }
    return all;
  }

  void place_unsent(int rank) {
    std::vector<Table<int>>& places = builder_.key_tiles;
    for (int head = 0; head < builder_.shape.heads; ++head) {
      if (std::ranges::count(plan_.site[head], rank) == 0) continue;
      for (int block = 0; block < count_of(plan_.home); ++block) {
        if (places[rank][head][block] >= 0) continue;
        const int home = plan_.home[block];
        const int chunk = chunks_.of_keys[head][block];
        const int place = places[rank][head][block] = builder_.allocate(rank, 2);
        builder_.add_unsent({Load::keys, chunk == 0 ? first_missed() : inputs_of(chunk), home, rank,
                             places[home][head][block], place, 2},
                            head, block);
        may_miss_ = true;
      }
    }
  }

  void scatter(Load load, const Parcels& all) {
    const int tiles = tiles_of(load);
    std::vector<Table<int>>& places = places_of(load);
    for (int home = 0; home < plan_.ranks; ++home) {
      const std::vector<Parcel>& parcels = all[home];
      for (int to = 0; to < plan_.ranks; ++to) {
        for (const Parcel& parcel : parcels) {
          if (parcel.to == 0) break;
          if ((parcel.to & bit(to)) == 0) continue;
          const int place = places[to][parcel.head][parcel.block] = builder_.allocate(to, tiles);
          builder_.add_copy({load, parcel.exchange, home, to,
                             places[home][parcel.head][parcel.block], place, tiles});
        }
      }
    }
  }

  void add_split_part(int rank, const ChunkRow& row, AttentionTask& task) {
    const int home = plan_.home[row.block];
    task.filter_row = builder_.add_filter(rank, split_keys_[row.head][rank]);
    task.result_tile = builder_.allocate_result(rank);
    const int part = parts_[{row.head, row.block}].emplace_back(
        rank == home ? task.result_tile : builder_.allocate_result(home));
    if (rank == home) return;
    for (const Load load : {Load::partial_rows, Load::log_sums}) {
      builder_.add_copy({load, exchange_of_result(row), rank, home, task.result_tile, part});
    }
  }

  void add_tasks(int rank) {
    ScheduleBuilder::Launches launches(1 + count_);
    std::vector<std::array<int, 5>> returns;  // exchange, query tile, result tile, head, block
    const bool rounds_all =
        builder_.masking.is_predicted && builder_.shape.format == TileFormat::int8;
    for (const ChunkRow& row : chunks_.rows[rank]) {
      AttentionTask task = builder_.task_for(rank, row.head, row.block);
      if (routing_.is_split[row.block]) {
        add_split_part(rank, row, task);
      } else if (plan_.home[row.block] != rank || rounds_all) {
        // The result replaces the query, here and at the home, so it is in send order already.
        // An 8-bit query's tile takes it only once it is rounded.
        task.result_tile = builder_.shape.format == TileFormat::exact
                               ? task.query_tile
                               : builder_.allocate_result(rank);
        returns.push_back(
            {exchange_of_result(row), task.query_tile, task.result_tile, row.head, row.block});
      } else {
        task.output_block = builder_.place_at_home[row.block];
      }
      if (row.starts_early && row.chunk >= 0) {
        AttentionTask& early = launches[0].emplace_back(task);
        early.filter_row = ScheduleBuilder::kLocalKeys;
        early.result_tile = task.resume_tile = builder_.allocate_result(rank);
        task.filter_row = ScheduleBuilder::kRemoteKeys;
      }
      launches[1 + row.chunk].push_back(task);
    }
    std::ranges::sort(returns);
    for (const auto& [exchange, query, result, head, block] : returns)
      builder_.add_return(exchange, rank, head, block, result);
    builder_.add_launches(rank, launches);
  }

  void emit_in_turn() {
    builder_.emit_inputs();
    builder_.emit(Kind::send, kFirstKeys);
    builder_.emit(Kind::send, inputs_of(0));
    builder_.emit(Kind::leave_link);
    emit_chunk(0);
  }

  // A norm across all heads keeps queries and keys from being projected a few heads at a time.
  void emit_chunk_inputs() {
    const int heads = builder_.shape.heads;
    if (pipelining_.sends_lead_early) {
      builder_.emit(Kind::pack_keys, Part::lead);
      builder_.emit(Kind::pack_values, Part::lead, heads);
      builder_.emit(Kind::send, kLeadKeys);
      builder_.emit(Kind::pack_queries, Part::lead);
      builder_.emit(Kind::send, kLeadQueries);
    }
    const Part part = pipelining_.sends_lead_early ? Part::rest : Part::all;
    builder_.emit(Kind::finish_earlier);
    builder_.emit(Kind::pack_keys, part);
    const bool pools_values = builder_.masking.skipped == Skipped::summarised;
    builder_.emit(Kind::pack_values, part,
                  !pools_values && 2 * first_heads_ <= heads ? first_heads_ : heads);
    if (pools_values) builder_.emit(Kind::pool);
    builder_.emit(Kind::send, kFirstKeys);
    builder_.emit(Kind::pack_queries, part);
    if (!pools_values) builder_.emit(Kind::pool);
    builder_.emit(Kind::send, inputs_of(0));
    builder_.emit(Kind::pack_values, part, heads);
    builder_.emit(Kind::choose_mask);
  }

  void send_inputs_from(int first, Lane lane) {
    for (int chunk = first; chunk < count_; ++chunk)
      builder_.emit(Kind::send, inputs_of(chunk), lane);
    builder_.emit(Kind::leave_link);
  }

  void emit_pipeline() {
    emit_chunk_inputs();
    if (!may_miss_) send_inputs_from(1, Lane::compute);
    builder_.emit(Kind::attend, 0);
    builder_.emit(Kind::catch_up, 0, Lane::second_compute);
    if (may_miss_) emit_two_chunks_with_missed();
    for (int chunk = may_miss_ ? 2 : 0; chunk < count_; ++chunk) emit_chunk(chunk);
    builder_.emit(Kind::catch_up);
  }

  // On alternate lanes, a chunk takes the multiprocessors that the one before leaves idle. But
  // rounding a chunk's results for the wire would wait for all of the next chunk.
  [[nodiscard]] Lane lane_of(int chunk) const {
    return builder_.shape.format == TileFormat::exact && chunk % 2 == 1 ? Lane::second_compute
                                                                        : Lane::compute;
  }

  // The device has summaries to add while the host reads the mask, and two chunks while it queues
  // the other transfers, which are many short copies. Those need not wait for either.
  void emit_two_chunks_with_missed() {
    builder_.emit(Kind::receive, inputs_of(0));
    builder_.emit(Kind::fetch_missed, 1);
    builder_.emit(Kind::send, first_missed(), Lane::outgoing);
    builder_.emit(Kind::receive, first_missed());
    builder_.emit(Kind::attend, 1);
    builder_.emit(Kind::send, inputs_of(1), Lane::outgoing);
    builder_.emit(Kind::receive, inputs_of(1), lane_of(1));
    builder_.emit(Kind::attend, 2, lane_of(1));
    send_inputs_from(2, Lane::outgoing);
    for (const int chunk : {0, 1}) builder_.emit(Kind::send, results_of(chunk), lane_of(chunk));
  }

  void emit_chunk(int chunk) {
    const Lane lane = lane_of(chunk);
    builder_.emit(Kind::receive, inputs_of(chunk), lane);
    builder_.emit(Kind::attend, 1 + chunk, lane);
    builder_.emit(Kind::send, results_of(chunk), lane);
  }

  // What is not finished here waits for the next layer, whose first transfers it then hides.
  void emit_results() {
    const Part first = pipelining_.has_lead ? Part::lead : Part::all;
    if (pipelining_.has_lead) builder_.emit(Kind::send, late_results());
    builder_.emit(Kind::receive, results_of(count_ - 1));
    builder_.emit(Kind::merge, first);
    builder_.emit(Kind::finish, first);
    if (!pipelining_.has_lead) return;
    builder_.emit(Kind::receive, late_results());
    builder_.emit(Kind::merge, Part::rest);
  }

  ScheduleBuilder& builder_;
  const Plan& plan_;
  const Routing& routing_;
  Pipelining pipelining_;
  int count_;
  AttentionChunks chunks_;
  std::vector<Table<std::uint64_t>> split_keys_;  ///< [head][rank]
  bool may_miss_ = false;
  int first_heads_ = 0;  ///< The first chunk needs values from no head past these.
  std::map<std::pair<int, int>, std::vector<int>> parts_;  ///< Of each head's split rows.
};

}  // namespace

void build_routed(ScheduleBuilder& builder, const Routing& routing, Pipelining pipelining) {
  RoutedSchedule(builder, routing, pipelining).build();
}

}  // namespace sparsp
