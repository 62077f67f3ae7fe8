#include "attention/executor.hpp"
#include "bench/bench_tools.hpp"
#include "plan/direct_plans.hpp"
#include "transfer/copy_transport.hpp"

namespace sparsp {
namespace {

double time_kernel(Device& device, DType type, const BenchLayer& layer) {
  const BlockMask& mask = *layer.mask;
  const AttentionShape& shape = layer.shape;
  const Plan plan = direct_plan(mask, shape, {{RankSpeed()}, {}}, Strategy::automatic,
                                std::vector(mask.blocks(), 0));
  const auto schedule = std::make_shared<const Schedule>(
      make_schedule(plan, Routing(plan, mask), layer.mask, shape, layer.block_lengths, {}));
  Team team({&device});
  const auto transport = make_copy_transport(team);
  Executor executor(device, *transport, 0, shape);
  const Tensor output = device.tensor(type, std::int64_t{mask.blocks()} * shape.block_size,
                                      std::int64_t{shape.heads} * shape.head_size);
  const Tensor input = device.tensor(type, 3 * output.rows, output.columns);
  fill_randomly(device, input);
  const auto part = [&](int index) { return input.row_range(index * output.rows, output.rows); };
  executor.run(schedule, LayerWork().take({part(0)}, {part(1)}, part(2)),
               output);        // packs the tiles
  constexpr int kRepeats = 3;  // so that noticing the end does not count
  const auto attend = [&] { executor.run(schedule, {}, output); };
  return median_seconds([&] {
           for (int i = 0; i < kRepeats; ++i) attend();
           device.synchronize();
         }) /
         kRepeats;
}

}  // namespace

BenchResult bench_kernel(const BenchSetup& setup) {
  BenchSetup alone = setup;
  alone.hardware.ranks = setup.hardware.ranks.value_or(1);
  const Runtime runtime = open_for_bench(alone);
  Device& device = *runtime.devices.ranks[0];
  device.make_current();
  BenchResult result{.devices = device.info().name};
  for (const BenchLayer& layer : bench_layers(setup, runtime.arithmetic, {0.1, 0.3, 1})) {
    result.title = "Attention kernel, " + layer.describe();
    const double seconds = time_kernel(device, runtime.arithmetic.type, layer);
    result.rows.push_back({layer.name,
                           {{"density", layer.mask->density()},
                            {"seconds", seconds},
                            {"tflops", layer.kept_flops() / seconds / 1e12}}});
  }
  return result;
}

}  // namespace sparsp
