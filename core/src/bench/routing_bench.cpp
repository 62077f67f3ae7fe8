#include <thread>

#include "attention/distributed_attention.hpp"
#include "bench/bench_tools.hpp"
#include "plan/direct_plans.hpp"
#include "support/require.hpp"

// One attention layer whose masks come from data with locality, which random weights do not give.

namespace sparsp {

BenchResult bench_routing(const BenchSetup& setup) {
  const Workload& workload = setup.workload;
  const Runtime runtime = open_for_bench(setup);
  const Pattern pattern = make_pattern(
      workload.sparsity, {workload.grid, workload.heads, workload.layers, workload.steps});
  const MaskRule rule = pattern.rule(workload.steps - 1, workload.layers - 1);
  Team team(runtime.devices.pointers());
  require(team.size() > 1 && !std::holds_alternative<FixedMask>(rule),
          "this benchmark needs several ranks, and a --sparsity whose masks are from the data");
  const AttentionShape shape = attention_shape(workload.heads, workload.head_size,
                                               pattern.order.block_size, runtime.arithmetic);
  const std::vector<int> home = compact_homes(
      pattern.order, contiguous_homes(pattern.order.blocks(), runtime.fabric->topology()));

  // Calls take turns with two inputs whose noise differs, so that no prediction is exact. Each head
  // has its own waves.
  std::vector<std::array<Tensor, 3>> tensors(team.size());
  team.run([&](int rank) {
    Device& device = team.device(rank);
    const std::int64_t rows = std::ranges::count(home, rank) * shape.block_size;
    const std::int64_t width = std::int64_t{shape.heads} * shape.head_size;
    for (int turn = 0; turn < 2; ++turn) {
      const Tensor& inputs = tensors[rank].at(turn) =
          device.tensor(runtime.arithmetic.type, 3 * rows, width);
      fill_randomly(device, inputs.row_range(turn, std::max<std::int64_t>(inputs.rows - turn, 0)));
      if (turn > 0 && rows > 0) fill_randomly(device, inputs.row_range(0, 1));
    }
    for (int head = 0; head < shape.heads && rows > 0; ++head) {
      const Tensor waves = device.upload(waves_of(pattern.order, home, rank, shape.head_size, head),
                                         shape.head_size, DType::f32);
      for (int part = 0; part < 4; ++part) {
        const Matrix own = tensors[rank]
                               .at(part / 2)
                               .row_range(part % 2 * rows, rows)
                               .column_range(std::int64_t{head} * shape.head_size, shape.head_size);
        device.kernels().elementwise({kernels::Operation::add, own, waves, own});
      }
      device.synchronize();
    }
    tensors[rank][2] = device.tensor(runtime.arithmetic.type, rows, width);
  });

  BenchResult result{fmt::format("Attention of {} under {}, on data with locality", workload.name,
                                 workload.sparsity),
                     describe_ranks(runtime)};
  for (const bool predicts : {true, false}) {
    const auto transport = runtime.fabric->connect(team, SIZE_MAX);
    DistributedAttention attention(
        team, *transport,
        {shape, pattern.order.block_lengths(), runtime.fabric->topology(), Strategy::automatic,
         home, false, skipped_under(rule), predicts});
    const auto call = [&] {
      const int turn = attention.totals().calls % 2;
      team.run([&](int rank) {
        const Matrix& output = tensors[rank][2];
        const auto part = [&](int index) {
          return tensors[rank].at(turn).row_range(index * output.rows, output.rows);
        };
        attention.attend(rank, rule, LayerWork().take({part(0)}, {part(1)}, part(2)), output);
        attention.finish_pass(rank);
      });
    };
    const double seconds = median_seconds(call);
    const AttentionTotals before = attention.totals();
    // In a pass, the layer before gives the planner this time.
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    call();
    result.rows.push_back(
        {predicts ? "auto" : "ulysses, overlapped",
         {{"bytes", static_cast<double>(attention.totals().planned_bytes - before.planned_bytes)},
          {"planning_seconds", attention.totals().planning_seconds - before.planning_seconds}}});
  }
  return result;
}

}  // namespace sparsp
