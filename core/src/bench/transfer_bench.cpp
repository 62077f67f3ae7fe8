#include <fmt/core.h>

#include "bench/rig.hpp"
#include "support/numbers.hpp"
#include "transfer/links.hpp"

namespace sparsp {

BenchResult bench_transfer(const BenchSetup& setup) {
  constexpr std::int64_t kGemmSide = 4096;
  Rig rig(setup);
  const Plan plan = rig.plan(Strategy::automatic);
  const auto schedule = rig.schedule(plan);
  const std::int64_t side = rig.team.device(0).is_cpu() ? kGemmSide / 16 : kGemmSide;
  std::vector<Buffer> memory(rig.team.size());
  std::vector<Tensor> operands(rig.team.size());
  rig.team.run([&](int rank) {
    Device& device = rig.team.device(rank);
    memory[rank] = device.allocate(schedule->ranks[rank].memory_bytes);
    operands[rank] = device.tensor(rig.runtime.arithmetic.type, 3 * side, side);
    fill_randomly(device, operands[rank]);
  });
  std::vector<std::array<std::unique_ptr<Event>, 2>> marks(rig.team.size());
  const auto multiply = [&](int rank, int count) {
    Device& device = rig.team.device(rank);
    const auto part = [&](int index) { return operands[rank].row_range(index * side, side); };
    if (!marks[rank][0])
      marks[rank] = {device.make_event(Timing::on), device.make_event(Timing::on)};
    device.record(*marks[rank][0], Lane::compute);
    for (int i = 0; i < count; ++i) device.kernels().matmul({part(0), part(1), part(2)});
    device.record(*marks[rank][1], Lane::compute);
  };
  // The products' own time by the device's clock, in the second of two rounds.
  const auto time_products = [&](const std::function<void(int rank)>& round) {
    rig.team.run([&](int rank) {
      for (int i = 0; i < 2; ++i) round(rank);
    });
    double sum = 0;
    for (const auto& [begin, end] : marks) sum += end->seconds_since(*begin);
    return sum / rig.team.size();
  };
  // Medians of runs that take turns, because clocks drift as a card warms.
  const auto slowdown = [&](int products, const std::function<void(int rank)>& round) {
    std::vector<double> ratios;
    for (const Stopwatch all; ratios.size() < 3 || all.seconds() < 0.5;) {
      const double alone = time_products([&](int rank) { multiply(rank, products); });
      ratios.push_back(time_products(round) / alone);
    }
    return median(ratios);
  };
  rig.team.run([&](int rank) { multiply(rank, 1); });
  const double one_product = rig.seconds_of([&](int rank) { multiply(rank, 8); }) / 8;

  const double plain_seconds = rig.bytes(plan) / rig.link_rate;
  const int plain_products = 1 + static_cast<int>(plain_seconds / one_product);
  std::vector<std::unique_ptr<PlainCopies>> plain(rig.team.size());
  rig.team.run(
      [&](int rank) { plain[rank] = std::make_unique<PlainCopies>(rig.team.device(rank)); });
  const double plain_slowdown = slowdown(plain_products, [&](int rank) {
    rig.team.device(rank).order(Lane::compute, Lane::outgoing);
    rig.team.device(rank).order(Lane::compute, Lane::incoming);
    multiply(rank, plain_products);
    plain[rank]->queue(static_cast<std::size_t>(plain_seconds * rig.link_rates[rank]));
  });

  BenchResult result{
      fmt::format("Transfers of attention, {}, {}", rig.layer.describe(), rig.layer.name),
      describe_ranks(rig.runtime),
      {{"plain pinned copies, each way",
        {{"gb_per_second", rig.link_rate / 1e9}, {"gemm_time_ratio", plain_slowdown}}}}};
  for (const Fabric* fabric : {rig.runtime.fabric.get(), rig.nccl.get()}) {
    if (fabric == nullptr) continue;
    const auto transport = rig.connect(*fabric);
    const auto exchange = [&](int rank, int products) {
      transport->begin(rank, memory[rank].data(), schedule->exchanges, Channel::tiles);
      // On the idle lane, so that the products need not wait for the host to queue the copies.
      rig.team.device(rank).order(Lane::compute, Lane::second_compute);
      multiply(rank, products);
      const int count = count_of(schedule->exchanges);
      for (int index = 0; index < count; ++index)
        transport->send(rank, Channel::tiles, index, Lane::second_compute);
      transport->receive(rank, Channel::tiles, count - 1);
      transport->end(rank);
    };
    const double moving = rig.seconds_of([&](int rank) { exchange(rank, 0); });
    // Fewer would idle between rounds, and then run at a higher clock than they do alone.
    const int products = 1 + static_cast<int>(moving / one_product);
    const double rate = rig.bytes(plan) / moving;
    result.rows.push_back(
        {fabric->routes(),
         {{"gb_per_second", rate / 1e9},
          {"gemm_time_ratio", slowdown(products, [&](int rank) { exchange(rank, products); })},
          {"rate_ratio", rate / rig.link_rate},
          {"seconds", moving},
          {"bytes", rig.bytes(plan)}}});
  }
  return result;
}

}  // namespace sparsp
