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
/// What the devices wait for a mask to reach the host and come back as a schedule.
constexpr double kPlanningSeconds = 300e-6;
constexpr double kPlanningSecondsARow = 0.3e-6;

/// More than any schedule's tables take on one rank.
std::size_t table_bytes_for(const AttentionShape& shape, std::size_t blocks, int ranks) {
  constexpr std::size_t kMostBytesForARow = 128;  // tasks, merges, returns and tile indices
  const std::size_t rows =
      shape.heads * (blocks + std::size_t{1} * shape.text_blocks * ranks) + ranks + 8;
  return rows * (kMostBytesForARow + ceil_div<std::size_t>(blocks, 64) * sizeof(std::uint64_t));
}

}  // namespace

DistributedAttention::DistributedAttention(Team& team, Transport& transport, AttentionSetup setup)
    : team_(team),
      transport_(transport),
      setup_(std::move(setup)),
      ranks_(team.size()),
      planner_(setup_.shape, setup_.topology, setup_.strategy, setup_.home) {
  const AttentionShape& shape = setup_.shape;
  const auto dense = std::make_shared<const BlockMask>(BlockMask::dense(count_of(setup_.home)));
  const Plan plan = direct_plan(*dense, shape, setup_.topology, setup_.strategy, setup_.home);
  dense_ = prepare(plan, dense, true, setup_.skipped);
  takes_dense_routes_ = starts_with_dense_routes_ = prefers_dense_routes(*dense);
  const Schedule largest =
      make_schedule(plan, Routing(plan, *dense), dense, shape, setup_.block_lengths, {});
  const bool sites_vary = setup_.strategy == Strategy::automatic && team.size() > 1;
  const bool resumes_rows = sites_vary || (setup_.strategy == Strategy::sparsp && team.size() > 1);
  for (int rank = 0; rank < team.size(); ++rank) {
    const auto bytes = static_cast<double>(largest.ranks[rank].memory_bytes);
    const int resumed = AttentionChunks::most_resumed_rows(
        shape.heads, static_cast<int>(std::ranges::count(setup_.home, rank)));
    const int spare = dense_.schedule->ranks[rank].spare_tiles;
    memory_limits_.push_back(
        static_cast<std::size_t>(bytes * (sites_vary ? 1 + kSpareShare : 1)) +
        TileMemory(shape, {.results = spare + (resumes_rows ? resumed : 0)}).bytes());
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
    auto schedule = std::make_shared<Schedule>(*dense_.schedule);
    // A dense mask has one head, so its row is the block.
    for (kernels::AttentionTask& task : schedule->ranks[rank].tasks)
      task.mask_row = self.mask_maker->row_of(task.head, task.mask_row);
    self.for_any_mask = std::move(schedule);
  }
  self.mask_maker->set_rule(rule);
}

DistributedAttention::Prepared DistributedAttention::prepare(
    const Plan& plan, const std::shared_ptr<const BlockMask>& mask, bool is_known,
    Skipped skipped) const {
  const Routing routing(plan, *mask);
  const std::uint64_t bytes = total_bytes(plan, routing, setup_.shape);
  Pipelining pipelining{chunk_count(plan, routing, setup_.shape, setup_.topology)};
  pipelining.has_lead =
      pipelining.chunks > 1 &&
      static_cast<double>(bytes) > kLeastSecondsForALead * total_link_rate(setup_.topology);
  pipelining.sends_lead_early = pipelining.has_lead && is_known;
  // Half of the traffic is then hidden already, and each chunk has a cost of its own.
  if (pipelining.sends_lead_early) pipelining.chunks = std::max(3, (pipelining.chunks + 1) / 2);
  return {std::make_shared<Schedule>(make_schedule(plan, routing, mask, setup_.shape,
                                                   setup_.block_lengths, pipelining, skipped)),
          std::make_shared<LayerPlan>(LayerPlan{mask, plan}),
          {.calls = 1, .density = mask->density(), .planned_bytes = bytes}};
}

DistributedAttention::Prepared DistributedAttention::prepare(BlockMask mask, bool is_known) {
  const ProfilerRange range("plan");
  const auto shared = std::make_shared<const BlockMask>(std::move(mask));
  const Skipped skipped = is_known ? Skipped::dropped : setup_.skipped;
  Prepared best = prepare(
      is_known && setup_.may_search
          ? planner_.plan(*shared)
          : direct_plan(*shared, setup_.shape, setup_.topology, setup_.strategy, setup_.home),
      shared, is_known, skipped);
  // The dense plan's sites fit any mask into the memory that was set aside.
  const bool fits = std::ranges::equal(best.schedule->ranks, memory_limits_, std::less_equal(),
                                       &RankSchedule::memory_bytes);
  return fits ? best : prepare(dense_.plan->plan, shared, is_known, skipped);
}

DistributedAttention::SharedSchedule DistributedAttention::use(const Prepared& prepared) {
  totals_.add(prepared.one_call);
  latest_plan_ = prepared.plan;
  return prepared.schedule;
}

DistributedAttention::SharedSchedule DistributedAttention::schedule_for(const FixedMask& rule) {
  if (!cache_.contains(rule.key)) {
    if (cache_.size() == kMostCachedSchedules) cache_.clear();
    cache_[rule.key] = prepare(rule.make(), true);
  }
  return use(cache_[rule.key]);
}

BlockMask DistributedAttention::await_mask(int rank) {
  MadeMask made = ranks_[rank].mask_maker->finish();
  totals_.kept_mass.add(made.kept_mass);
  totals_.error.add(made.errors);
  return std::move(made.mask);
}

// A mask's own routes move less and balance better. The dense mask's serve any mask, so they need
// not wait for it: the lead hides half of their traffic, and the host stays ahead of the devices.
bool DistributedAttention::prefers_dense_routes(const BlockMask& mask) const {
  if (team_.size() == 1 || setup_.strategy != Strategy::automatic)
    return team_.size() == 1 || setup_.strategy != Strategy::sparsp;
  const AttentionShape& shape = setup_.shape;
  const Topology& topology = setup_.topology;
  const Plan own = direct_plan(mask, shape, topology, setup_.strategy, setup_.home);
  const double waiting = evaluate_plan(own, mask, shape, topology).predicted_seconds +
                         kPlanningSeconds + kPlanningSecondsARow * shape.heads * mask.blocks();
  const double wire =
      static_cast<double>(dense_.one_call.planned_bytes) / total_link_rate(topology);
  const double not_waiting =
      std::max(evaluate_plan(dense_.plan->plan, mask, shape, topology).compute_seconds, wire / 2);
  return kPredictionTie * not_waiting < waiting;
}

void DistributedAttention::attend_with_dense_routes(int rank, const LayerWork& work,
                                                    const Matrix& output) {
  Rank& self = ranks_[rank];
  self.executor->run(self.for_any_mask, work, output, self.mask_maker.get(),
                     self.mask_maker->summaries());
  if (!team_.leads(rank)) return;
  const auto mask = std::make_shared<const BlockMask>(await_mask(rank));
  use({nullptr,
       std::make_shared<LayerPlan>(LayerPlan{mask, dense_.plan->plan}),
       {.calls = 1, .density = mask->density(), .planned_bytes = dense_.one_call.planned_bytes}});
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
  if (all.count <= work.piece_rows)
    projected.take(queries, keys, needs_values ? values : work.values(all, 0, output.columns));
  const SharedSchedule schedule =
      team_.share<Schedule>(rank, [&] { return use(prepare(await_mask(rank), false)); });
  note_wait(team_.device(rank), Lane::compute);

  const RankSchedule& mine = schedule->ranks[rank];
  if (mine.query_tiles == resting.query_tiles && mine.key_tiles == resting.key_tiles) {
    projected.queries = projected.keys = nullptr;
    if (needs_values) projected.values = nullptr;
  }
  self.executor->run(schedule, projected, output, nullptr, self.mask_maker->summaries());
}

void DistributedAttention::attend(int rank, const MaskRule& rule, const LayerWork& work,
                                  const Matrix& output) {
  reserve(rank, rule);
  const auto* fixed = std::get_if<FixedMask>(&rule);
  const bool is_on_device = !std::holds_alternative<HeadChoice>(rule);
  const SharedSchedule schedule = team_.share<Schedule>(rank, [&] {
    if (fixed != nullptr) return schedule_for(*fixed);
    return is_on_device && takes_dense_routes_ ? dense_.schedule : nullptr;
  });
  if (fixed != nullptr) {
    note_wait(team_.device(rank), Lane::compute);
    ranks_[rank].executor->run(schedule, work, output);
    return;
  }
  schedule ? attend_with_dense_routes(rank, work, output)
           : attend_with_own_routes(rank, work, output);
  if (is_on_device && team_.leads(rank))
    takes_dense_routes_ = prefers_dense_routes(*latest_plan_->mask);
}

void DistributedAttention::finish_pass(int rank) {
  ranks_[rank].executor->finish_earlier();
  if (team_.leads(rank)) takes_dense_routes_ = starts_with_dense_routes_;
}

}  // namespace sparsp
