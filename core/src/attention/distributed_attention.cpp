#include "attention/distributed_attention.hpp"

#include "attention/stages.hpp"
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

/// More than any schedule's tables take on one rank.
std::size_t table_bytes_for(const AttentionShape& shape, std::size_t blocks, int ranks) {
  constexpr std::size_t kMostBytesForARow = 128;  // tasks, merges, conversions and tile indices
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
  dense_plan_ = direct_plan(*dense, shape, setup_.topology, setup_.strategy, setup_.home);
  const Schedule largest = make_schedule(dense_plan_, Routing(dense_plan_, *dense), dense, shape,
                                         setup_.block_lengths, 1);
  const bool sites_vary = setup_.strategy == Strategy::automatic && team.size() > 1;
  const bool resumes_rows = sites_vary || (setup_.strategy == Strategy::sparsp && team.size() > 1);
  for (int rank = 0; rank < team.size(); ++rank) {
    const auto bytes = static_cast<double>(largest.ranks[rank].memory_bytes);
    const int resumed = Stages::most_resumed_rows(
        shape.heads, static_cast<int>(std::ranges::count(setup_.home, rank)));
    memory_limits_.push_back(static_cast<std::size_t>(bytes * (sites_vary ? 1 + kSpareShare : 1)) +
                             memory_for_tiles(resumes_rows ? resumed : 0, shape));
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
    self.mask_maker = std::make_unique<MaskMaker>(team_, transport_, rank, setup_.shape,
                                                  setup_.home, setup_.block_lengths);
  }
  self.mask_maker->prepare(rule);
}

DistributedAttention::Prepared DistributedAttention::prepare(
    const Plan& plan, const std::shared_ptr<const BlockMask>& mask) const {
  const Routing routing(plan, *mask);
  return {std::make_shared<Schedule>(
              make_schedule(plan, routing, mask, setup_.shape, setup_.block_lengths,
                            stage_count(plan, routing, setup_.shape, setup_.topology))),
          std::make_shared<LayerPlan>(LayerPlan{mask, plan}),
          {.calls = 1,
           .density = mask->density(),
           .planned_bytes = total_bytes(plan, routing, setup_.shape)}};
}

DistributedAttention::Prepared DistributedAttention::prepare(BlockMask mask, bool may_search) {
  const ProfilerRange range("plan");
  const auto shared = std::make_shared<const BlockMask>(std::move(mask));
  Prepared best = prepare(may_search ? planner_.plan(*shared)
                                     : direct_plan(*shared, setup_.shape, setup_.topology,
                                                   setup_.strategy, setup_.home),
                          shared);
  // The dense plan's sites fit any mask into the memory that was set aside.
  const bool fits = std::ranges::equal(best.schedule->ranks, memory_limits_, std::less_equal(),
                                       &RankSchedule::memory_bytes);
  return fits ? best : prepare(dense_plan_, shared);
}

DistributedAttention::SharedSchedule DistributedAttention::use(const Prepared& prepared) {
  totals_.add(prepared.one_call);
  latest_plan_ = prepared.plan;
  return prepared.schedule;
}

DistributedAttention::SharedSchedule DistributedAttention::schedule_for(const FixedMask& rule) {
  if (!cache_.contains(rule.key)) {
    if (cache_.size() == kMostCachedSchedules) cache_.clear();
    cache_[rule.key] = prepare(rule.make(), setup_.may_search);
  }
  return use(cache_[rule.key]);
}

DistributedAttention::SharedSchedule DistributedAttention::schedule_for(MadeMask made) {
  for (const float share : made.kept_mass) {
    totals_.add({.measured_heads = 1, .kept_mass = share, .lowest_kept_mass = share});
  }
  return use(prepare(std::move(made.mask), false));
}

void DistributedAttention::attend_adaptively(int rank, const MaskRule& rule,
                                             const Projections& projections, const Matrix& output) {
  Rank& self = ranks_[rank];
  const RankSchedule& resting = self.mask_maker->layout();
  const HeadRows queries = projections.queries();
  const HeadRows keys = projections.keys();
  self.mask_maker->start(rule, self.executor->tiles(resting.tile_count), queries, keys);
  // The device projects the values while the host plans.
  const Matrix values = projections.values(0, queries.rows.columns);
  const SharedSchedule schedule =
      team_.share<Schedule>(rank, [&] { return schedule_for(self.mask_maker->finish(rule)); });
  note_wait(team_.device(rank), Lane::compute);

  Projections done{[&] { return queries; }, [&] { return keys; },
                   std::bind_front(&Matrix::column_range, values)};
  const RankSchedule& mine = schedule->ranks[rank];
  if (mine.tile_count == resting.tile_count && mine.query_tiles == resting.query_tiles &&
      mine.key_tiles == resting.key_tiles) {
    done.queries = done.keys = nullptr;
  }
  self.executor->run(schedule, done, output);
}

void DistributedAttention::attend(int rank, const MaskRule& rule, const Projections& projections,
                                  const Matrix& output) {
  reserve(rank, rule);
  if (const auto* fixed = std::get_if<FixedMask>(&rule)) {
    const SharedSchedule schedule =
        team_.share<Schedule>(rank, [&] { return schedule_for(*fixed); });
    note_wait(team_.device(rank), Lane::compute);
    ranks_[rank].executor->run(schedule, projections, output);
  } else {
    attend_adaptively(rank, rule, projections, output);
  }
}

}  // namespace sparsp
