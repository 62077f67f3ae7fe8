#include "attention/schedule.hpp"
#include "bench/bench_tools.hpp"
#include "device/open_devices.hpp"
#include "plan/direct_plans.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

double time_kernel(Device& device, DType type, const BenchLayer& layer) {
  const BlockMask& mask = *layer.mask;
  const AttentionShape& shape = layer.shape;
  const Plan plan = direct_plan(mask, shape, {{RankSpeed()}, {}}, Strategy::automatic,
                                std::vector(mask.blocks(), 0));
  const Schedule schedule =
      make_schedule(plan, Routing(plan, mask), layer.mask, shape, layer.block_lengths, {});
  const RankSchedule& mine = schedule.ranks[0];
  const Tensor tiles =
      device.tensor(type, std::int64_t{mine.tile_count} * shape.block_size, shape.head_size);
  const Tensor output = device.tensor(type, std::int64_t{mask.blocks()} * shape.block_size,
                                      std::int64_t{shape.heads} * shape.head_size);
  fill_randomly(device, tiles);
  const Buffer tasks = device.upload_table(mine.tasks);
  const Buffer keys = device.upload_table(mine.keys.values());
  const Buffer rows = device.upload_table(mask.words());
  const Buffer filters = device.upload_table(mine.filters);
  constexpr int kRepeats = 3;  // so that noticing the end does not count
  const auto attend = [&] {
    device.kernels().attend({{tiles.data, type, shape.block_size, shape.head_size},
                             tiles.data,
                             output,
                             tasks.as<kernels::AttentionTask>(),
                             count_of(mine.tasks),
                             keys.as<kernels::KeyBlock>(),
                             mask.blocks(),
                             rows.as<std::uint64_t>(),
                             filters.as<std::uint64_t>(),
                             mask.row_words()});
  };
  return median_seconds([&] {
           for (int i = 0; i < kRepeats; ++i) attend();
           device.synchronize();
         }) /
         kRepeats;
}

}  // namespace

BenchResult bench_kernel(const BenchSetup& setup) {
  const OpenDevices devices = open_devices(setup.hardware.device, setup.hardware.ranks.value_or(1));
  Device& device = *devices.ranks[0];
  device.make_current();
  const DType type = choose_type(device, setup.hardware.precision);
  BenchResult result{.devices = device.info().name};
  for (const BenchLayer& layer : bench_layers(setup, type, {0.1, 0.3, 1})) {
    result.title = "Attention kernel, " + layer.describe();
    const double seconds = time_kernel(device, type, layer);
    result.rows.push_back({layer.name,
                           {{"density", layer.mask->density()},
                            {"seconds", seconds},
                            {"tflops", layer.kept_flops() / seconds / 1e12}}});
  }
  return result;
}

}  // namespace sparsp
