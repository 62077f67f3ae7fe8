#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "attention/executor.hpp"
#include "bench/rig.hpp"

namespace sparsp {
namespace {

double time_attention(Rig& rig, const Plan& plan, Transport& transport,
                      std::optional<int> chunks = {}) {
  struct Rank {
    Tensor input, output;
    std::unique_ptr<Executor> executor;

    void run(const std::shared_ptr<const Schedule>& schedule) const {
      const auto part = [&](int index) {
        return input.row_range(index * output.rows, output.rows);
      };
      executor->run(schedule, LayerWork().take({part(0)}, {part(1)}, part(2)), output);
    }
  };
  const AttentionShape& shape = rig.layer.shape;
  const DType type = rig.runtime.arithmetic.type;
  const auto schedule = rig.schedule(plan, chunks);
  std::vector<Rank> ranks(rig.team.size());
  rig.team.run([&](int rank) {
    Device& device = rig.team.device(rank);
    const std::int64_t rows = std::ranges::count(plan.home, rank) * shape.block_size;
    const std::int64_t width = std::int64_t{shape.heads} * shape.head_size;
    Rank& mine =
        ranks[rank] = {device.tensor(type, 3 * rows, width), device.tensor(type, rows, width),
                       std::make_unique<Executor>(device, transport, rank, shape)};
    fill_randomly(device, mine.input);
    // Tiles that never arrive must be finite too.
    const kernels::TileArray tiles = mine.executor->tiles(schedule->ranks[rank]);
    fill_randomly(
        device, {tiles.int8_inputs != nullptr ? tiles.int8_inputs : tiles.data, type,
                 static_cast<std::int64_t>(schedule->ranks[rank].memory_bytes / size_of(type)), 1});
    mine.run(schedule);
  });
  return rig.seconds_of([&](int rank) { ranks[rank].run(schedule); });
}

}  // namespace

BenchResult bench_attention(const BenchSetup& setup) {
  Rig rig(setup);
  auto papers = std::async(std::launch::async, [&] { return rig.plan(Strategy::sparsp); });
  const Plan ours = rig.plan(Strategy::automatic);
  const Plan papers_plan = papers.get();
  const double computing = [&] {
    const auto idle = rig.connect(*rig.runtime.fabric);
    idle->withhold_tiles();
    return time_attention(rig, ours, *idle, 1);
  }();
  const double moving = rig.bytes(ours) / rig.link_rate;
  const double floor = std::max(computing, moving);
  // The planner is told the rates that this run measured.
  Topology measured = rig.runtime.fabric->topology();
  const double slowdown =
      computing / evaluate_plan(ours, *rig.layer.mask, rig.layer.shape, measured).compute_seconds;
  for (int rank = 0; rank < rig.team.size(); ++rank) {
    measured.ranks[rank].flops /= slowdown;
    measured.ranks[rank].link_bytes_per_second = rig.link_rates[rank];
  }

  BenchResult result{fmt::format("Attention, {}, {}", rig.layer.describe(), rig.layer.name),
                     describe_ranks(rig.runtime)};
  const auto measure = [&](const std::string& name, const Plan& plan, Transport& transport) {
    const double seconds = time_attention(rig, plan, transport);
    const PlanCost cost = evaluate_plan(plan, *rig.layer.mask, rig.layer.shape, measured);
    result.rows.push_back({name,
                           {{"seconds", seconds},
                            {"over_floor", seconds / floor},
                            {"bytes", rig.bytes(plan)},
                            {"predicted_seconds", cost.predicted_seconds}}});
  };
  const auto transport = rig.connect(*rig.runtime.fabric);
  const Plan ulysses = rig.plan(Strategy::ulysses);
  const Plan ring = rig.plan(Strategy::ring);
  Plan overlapped = ulysses;
  overlapped.strategy = Strategy::automatic;
  measure("auto", ours, *transport);
  measure("sparsp", papers_plan, *transport);
  measure("ulysses, overlapped", overlapped, *transport);
  measure("ulysses", ulysses, *transport);
  measure("ring", ring, *transport);
  if (rig.nccl) {
    const auto over_nccl = rig.connect(*rig.nccl);
    measure("ulysses over NCCL", ulysses, *over_nccl);
    measure("ring over NCCL", ring, *over_nccl);
  }
  result.rows.push_back({"floor: compute alone", {{"seconds", computing}}});
  result.rows.push_back({"floor: bytes over the links", {{"seconds", moving}}});
  return result;
}

}  // namespace sparsp
