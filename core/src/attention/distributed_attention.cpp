#include "attention/distributed_attention.hpp"

#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"

namespace sparsp {
namespace {

// Enough for a mask in each layer; a table with one for each step too would take gigabytes.
constexpr std::size_t kMostCachedSchedules = 64;

}  // namespace

DistributedAttention::DistributedAttention(Team& team, Transport& transport, AttentionSetup setup)
    : team_(team),
      transport_(transport),
      setup_(std::move(setup)),
      ranks_(team.size()),
      planner_(setup_.shape, setup_.topology, setup_.strategy, setup_.home) {
  const AttentionShape& shape = setup_.shape;
  const kernels::TileArray tile_shape{nullptr, shape.element_bytes == 4 ? DType::f32 : DType::bf16,
                                      shape.block_size, shape.head_size};
  for (int rank = 0; rank < team.size(); ++rank) {
    ranks_[rank].executor =
        std::make_unique<Executor>(team.device(rank), transport, rank, tile_shape);
  }
}

DistributedAttention::Prepared DistributedAttention::prepare(BlockMask mask, bool may_search) {
  const auto shared = std::make_shared<const BlockMask>(std::move(mask));
  const Plan plan = may_search ? planner_.plan(*shared)
                               : direct_plan(*shared, setup_.shape, setup_.topology,
                                             setup_.strategy, setup_.home);
  const Routing routing(plan, *shared);
  return {std::make_shared<Schedule>(
              make_schedule(plan, routing, shared, setup_.shape, setup_.block_lengths)),
          {.calls = 1,
           .density = shared->density(),
           .planned_bytes = total_bytes(plan, routing, setup_.shape)}};
}

DistributedAttention::SharedSchedule DistributedAttention::use(const Prepared& prepared) {
  totals_.add(prepared.one_call);
  if (setup_.on_schedule) setup_.on_schedule(*prepared.schedule);
  return prepared.schedule;
}

DistributedAttention::SharedSchedule DistributedAttention::schedule_for(const FixedMask& rule) {
  if (!cache_.contains(rule.key)) {
    if (cache_.size() == kMostCachedSchedules) cache_.clear();
    cache_[rule.key] = prepare(rule.make(), true);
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
  if (!self.mask_maker) {
    self.mask_maker =
        std::make_unique<MaskMaker>(team_.device(rank), transport_, rank, setup_.shape, setup_.home,
                                    team_.size(), setup_.block_lengths);
  }
  const RankSchedule& resting = self.mask_maker->layout();
  const HeadRows queries = projections.queries();
  const HeadRows keys = projections.keys();
  self.mask_maker->start(rule, self.executor->tiles(resting.tile_count), queries, keys);
  // The device projects the values while the host plans.
  const HeadRows values = projections.values();
  const SharedSchedule schedule =
      team_.share<Schedule>(rank, [&] { return schedule_for(self.mask_maker->finish(rule)); });

  Projections done{[&] { return queries; }, [&] { return keys; }, [&] { return values; }};
  const RankSchedule& mine = schedule->ranks[rank];
  if (mine.tile_count == resting.tile_count && mine.query_tiles == resting.query_tiles &&
      mine.key_tiles == resting.key_tiles) {
    done.queries = done.keys = nullptr;
  }
  self.executor->run(schedule, done, output);
}

void DistributedAttention::attend(int rank, const MaskRule& rule, const Projections& projections,
                                  const Matrix& output) {
  if (const auto* fixed = std::get_if<FixedMask>(&rule)) {
    const SharedSchedule schedule =
        team_.share<Schedule>(rank, [&] { return schedule_for(*fixed); });
    ranks_[rank].executor->run(schedule, projections, output);
  } else {
    attend_adaptively(rank, rule, projections, output);
  }
}

}  // namespace sparsp
