#include "attention/distributed_attention.hpp"

#include "attention/chunks.hpp"
#include "device/profiler_range.hpp"
#include "device/tracer.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"

namespace sparsp {
namespace {

// Enough for a mask in each layer; a table with one for each step too would take gigabytes.
constexpr std::size_t kMostCachedSchedules = 64;
/// Room for plans that give a rank more sparse heads than a dense plan would.
constexpr double kSpareShare = 0.25;
/// Below this much time on the wire, launching each kernel twice costs more than a lead hides.
constexpr double kLeastSecondsForALead = 300e-6;

/// More than any schedule's tables take on one rank.
std::size_t table_bytes_for(const AttentionShape& shape, std::size_t blocks, int ranks) {
  constexpr std::size_t kMostBytesForARow = 128;  // tasks, merges, returns and tile indices
  const std::size_t rows =
      shape.heads * (blocks + std::size_t{1} * shape.text_blocks * ranks) + ranks + 8;
  return rows * (kMostBytesForARow + ceil_div<std::size_t>(blocks, 64) * sizeof(std::uint64_t));
}

/// Where a prediction saves little, the ranks get every key, and nobody need wait for the mask.
void round_demand_up(const Plan& plan, const AttentionShape& shape, Routing& routing) {
  constexpr double kLeastShareSaved = 0.1;
  Routing all = routing;
  for (int head = 0; head < shape.heads; ++head)
    std::ranges::fill(all.key_ranks[head], ranks_among(plan.site[head]));
  if (static_cast<double>(total_bytes(plan, routing, shape)) >
      (1 - kLeastShareSaved) * static_cast<double>(total_bytes(plan, all, shape)))
    routing = all;
}

}  // namespace

DistributedAttention::DistributedAttention(Team& team, Transport& transport, AttentionSetup setup)
    : team_(team),
      transport_(transport),
      setup_(std::move(setup)),
      ranks_(team.size()),
      planner_(setup_.shape, setup_.topology, setup_.strategy, setup_.home) {
  const auto dense = std::make_shared<const BlockMask>(BlockMask::dense(count_of(setup_.home)));
  dense_ = prepare(chooses_sites() ? unsplit_plan(*dense, setup_.strategy)
                                   : direct_plan(*dense, setup_.shape, setup_.topology,
                                                 setup_.strategy, setup_.home),
                   dense, true, {setup_.skipped, true, chooses_sites()});
  set_memory_limits();
}

Plan DistributedAttention::unsplit_plan(const BlockMask& mask, Strategy strategy) const {
  AttentionShape shape = setup_.shape;
  shape.text_blocks = 0;
  // At home a head also pays for shorter copies, and for what the prediction sends in vain.
  constexpr double kMostAtHome = 0.9;
  return direct_plan(mask, shape, setup_.topology, strategy, setup_.home,
                     {.most_at_home = kMostAtHome});
}

void DistributedAttention::set_memory_limits() {
  const AttentionShape& shape = setup_.shape;
  const auto& [dense, plan] = *dense_.plan;
  const auto schedule_of = [&](const Plan& one, const Masking& masking) {
    return make_schedule(one, Routing(one, *dense), dense, shape, setup_.block_lengths, {},
                         masking);
  };
  const Schedule largest = schedule_of(plan, {});
  const bool resumes_rows =
      chooses_sites() || (setup_.strategy == Strategy::sparsp && team_.size() > 1);
  for (int rank = 0; rank < team_.size(); ++rank) {
    const RankSchedule& usual = dense_.schedule->ranks[rank];
    const auto bytes = static_cast<double>(largest.ranks[rank].memory_bytes);
    const int resumed = AttentionChunks::most_resumed_rows(shape.heads, usual.counts.own_blocks);
    memory_limits_.push_back(std::max(
        usual.memory_bytes,
        static_cast<std::size_t>(bytes * (chooses_sites() ? 1 + kSpareShare : 1)) +
            TileMemory(shape, {.results = usual.spare_tiles + (resumes_rows ? resumed : 0)})
                .bytes()));
  }
  if (!chooses_sites() || !setup_.predicts_masks) return;
  // A head that stays at home has room for every key, since any may be missed.
  const Schedule at_home =
      schedule_of(unsplit_plan(*dense, Strategy::sparsp), {setup_.skipped, true, true});
  for (int rank = 0; rank < team_.size(); ++rank) {
    const std::size_t most =
        std::max(at_home.ranks[rank].memory_bytes, dense_.schedule->ranks[rank].memory_bytes);
    memory_limits_[rank] = std::max(memory_limits_[rank], most + most / 16);
  }
}

void DistributedAttention::reserve(int rank, const MaskRule& rule) {
  Rank& self = ranks_[rank];
  if (!self.executor) {
    self.executor = std::make_unique<Executor>(team_.device(rank), transport_, rank, setup_.shape);
    self.executor->reserve_memory(memory_limits_[rank]);
    self.executor->reserve_tables(table_bytes_for(setup_.shape, setup_.home.size(), team_.size()));
  }
  if (std::holds_alternative<FixedMask>(rule)) return;
  if (!self.mask_maker) {
    const MaskMaker::Place place{team_,
                                 transport_,
                                 rank,
                                 setup_.shape,
                                 setup_.home,
                                 setup_.block_lengths,
                                 dense_.schedule->ranks[rank]};
    self.mask_maker =
        setup_.skipped == Skipped::summarised
            ? make_guarded_mask_maker(place, std::get<GuardedSelection>(rule).condition_blocks)
            : make_pooled_mask_maker(place);
  }
  self.mask_maker->set_rule(rule);
}

DistributedAttention::Prepared DistributedAttention::prepare(
    const Plan& plan, const std::shared_ptr<const BlockMask>& mask, bool is_known,
    const Masking& masking) const {
  Routing routing(plan, *mask);
  if (masking.is_predicted) round_demand_up(plan, setup_.shape, routing);
  const std::uint64_t bytes = total_bytes(plan, routing, setup_.shape);
  Pipelining pipelining{chunk_count(plan, routing, setup_.shape, setup_.topology)};
  pipelining.has_lead =
      pipelining.chunks > 1 &&
      static_cast<double>(bytes) > kLeastSecondsForALead * total_link_rate(setup_.topology);
  pipelining.sends_lead_early = pipelining.has_lead && is_known;
  pipelining.link_has_time = setup_.link_has_time;
  // Half of the traffic is then hidden already, and each chunk has a cost of its own.
  if (pipelining.sends_lead_early) pipelining.chunks = std::max(3, (pipelining.chunks + 1) / 2);
  return {std::make_shared<Schedule>(make_schedule(plan, routing, mask, setup_.shape,
                                                   setup_.block_lengths, pipelining, masking)),
          std::make_shared<LayerPlan>(LayerPlan{mask, plan}),
          {.calls = 1, .density = mask->density(), .planned_bytes = bytes}};
}

DistributedAttention::Prepared DistributedAttention::prepare(BlockMask mask, bool is_known,
                                                             bool searches) {
  const ProfilerRange range("plan");
  const auto shared = std::make_shared<const BlockMask>(std::move(mask));
  const Masking masking{is_known ? Skipped::dropped : setup_.skipped};
  Prepared best = prepare(
      searches ? planner_.plan(*shared)
               : direct_plan(*shared, setup_.shape, setup_.topology, setup_.strategy, setup_.home),
      shared, is_known, masking);
  // The dense plan's sites fit any mask into the memory that was set aside.
  return fits(best) ? best : prepare(dense_.plan->plan, shared, is_known, masking);
}

bool DistributedAttention::fits(const Prepared& prepared) const {
  return std::ranges::equal(prepared.schedule->ranks, memory_limits_, std::less_equal(),
                            &RankSchedule::memory_bytes);
}

void DistributedAttention::plan_ahead(int layer) {
  const auto earlier = earlier_masks_.find(layer);
  if (earlier == earlier_masks_.end()) return;
  planned_[layer] = std::async(std::launch::async, [this, mask = earlier->second] {
    const ProfilerRange range("plan");
    const Prepared best = prepare(unsplit_plan(*mask, Strategy::automatic), mask, true,
                                  {setup_.skipped, true, true, dense_.schedule.get()});
    return fits(best) ? best : dense_;
  });
}

DistributedAttention::SharedSchedule DistributedAttention::use(const Prepared& prepared) {
  totals_.add(prepared.one_call);
  latest_plan_ = prepared.plan;
  return prepared.schedule;
}

void DistributedAttention::plan(const FixedMask& rule, bool searches) {
  if (cache_.size() == kMostCachedSchedules && !cache_.contains(rule.key)) cache_.clear();
  cache_[rule.key] = prepare(rule.make(), true, searches);
}

DistributedAttention::SharedSchedule DistributedAttention::schedule_for(const FixedMask& rule) {
  if (!cache_.contains(rule.key)) plan(rule, setup_.may_search);
  return use(cache_[rule.key]);
}

MadeMask DistributedAttention::await_mask(int rank) {
  MadeMask made = ranks_[rank].mask_maker->finish();
  totals_.kept_mass.add(made.kept_mass);
  totals_.error.add(made.errors);
  latest_errors_ = made.errors;
  return made;
}

// The routes are those of a prediction, or else a dense mask's, so transfers start before the mask
// is made.
void DistributedAttention::attend_without_waiting(int rank, const LayerWork& work,
                                                  const Matrix& output) {
  const auto prepared = team_.share<Prepared>(rank, [&] {
    const Stopwatch planning;
    auto planned = planned_.extract(layer_);
    auto best = std::make_shared<Prepared>(planned ? planned.mapped().get() : dense_);
    totals_.planning_seconds += planning.seconds();
    return best;
  });
  note_wait(team_.device(rank), Lane::compute);
  const Plan& plan = prepared->plan->plan;
  std::shared_ptr<const BlockMask> mask;
  std::uint64_t bytes = prepared->one_call.planned_bytes;
  const auto complete = [&] {
    MadeMask made = await_mask(rank);
    mask = std::make_shared<const BlockMask>(std::move(made.mask));
    auto exchanges =
        std::make_shared<std::vector<Exchange>>(with_missed_keys(*prepared->schedule, plan, *mask));
    bytes = bytes_in(*exchanges);
    totals_.planning_seconds += made.since_arrival.seconds();
    return exchanges;
  };
  Rank& self = ranks_[rank];
  self.executor->run(prepared->schedule, work, output,
                     {self.mask_maker.get(), self.mask_maker->summaries(),
                      [&] { return team_.share<std::vector<Exchange>>(rank, complete); }});
  if (!team_.leads(rank)) return;
  if (!mask) mask = std::make_shared<const BlockMask>(await_mask(rank).mask);
  use({nullptr,
       std::make_shared<LayerPlan>(LayerPlan{mask, plan}),
       {.calls = 1, .density = mask->density(), .planned_bytes = bytes}});
  if (chooses_sites() && setup_.predicts_masks) earlier_masks_[layer_] = mask;
}

void DistributedAttention::attend_with_own_routes(int rank, const LayerWork& work,
                                                  const Matrix& output) {
  Rank& self = ranks_[rank];
  const RankSchedule& resting = dense_.schedule->ranks[rank];
  const RankTiles tiles = self.executor->tiles(resting);
  self.executor->finish_earlier();
  const Rows all{0, output.rows};
  const TilePacker packer = self.mask_maker->packer(tiles);
  const bool needs_values = setup_.skipped == Skipped::summarised;
  HeadRows queries;
  HeadRows keys;
  Matrix values;
  all.in_pieces(work.piece_rows, [&](Rows rows) {
    packer.pack(kernels::TileRole::query, queries = work.queries(rows), rows.first);
    packer.pack(kernels::TileRole::key, keys = work.keys(rows), rows.first);
    if (!needs_values) return;
    values = work.values(rows, 0, output.columns);
    packer.pack(kernels::TileRole::value, {values}, rows.first);
  });
  self.mask_maker->pool(tiles);
  self.mask_maker->choose(tiles);
  // Otherwise the device projects the values while the host plans. Pieces leave no room to keep any
  // of the three, so those are projected when the plan asks for them.
  LayerWork projected = work;
  const bool has_guests = dense_.schedule->gathers;
  if (all.count <= work.piece_rows && !has_guests)
    projected.take(queries, keys, needs_values ? values : work.values(all, 0, output.columns));
  const SharedSchedule schedule = team_.share<Schedule>(
      rank, [&] { return use(prepare(await_mask(rank).mask, false, false)); });
  note_wait(team_.device(rank), Lane::compute);

  const RankSchedule& mine = schedule->ranks[rank];
  if (!has_guests && mine.query_tiles == resting.query_tiles &&
      mine.key_tiles == resting.key_tiles) {
    projected.queries = projected.keys = nullptr;
    if (needs_values) projected.values = nullptr;
  }
  self.executor->run(schedule, projected, output, {nullptr, self.mask_maker->summaries()});
}

void DistributedAttention::attend(int rank, const MaskRule& rule, const LayerWork& work,
                                  const Matrix& output) {
  reserve(rank, rule);
  if (team_.leads(rank)) {
    plan_ahead(layer_ + 1);
    latest_errors_.clear();
  }
  if (const auto* fixed = std::get_if<FixedMask>(&rule)) {
    const SharedSchedule schedule =
        team_.share<Schedule>(rank, [&] { return schedule_for(*fixed); });
    note_wait(team_.device(rank), Lane::compute);
    ranks_[rank].executor->run(schedule, work, output);
  } else if (std::holds_alternative<HeadChoice>(rule) ||
             (setup_.strategy == Strategy::sparsp && team_.size() > 1)) {
    attend_with_own_routes(rank, work, output);
  } else {
    attend_without_waiting(rank, work, output);
  }
  if (team_.leads(rank)) ++layer_;
}

void DistributedAttention::finish_pass(int rank) {
  ranks_[rank].executor->finish_earlier();
  if (team_.leads(rank)) plan_ahead(layer_ = 0);
}

}  // namespace sparsp
