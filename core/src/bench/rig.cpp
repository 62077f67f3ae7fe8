#include "bench/rig.hpp"

#include <numeric>

#include "plan/cost.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "transfer/links.hpp"

namespace sparsp {

Rig::Rig(const BenchSetup& setup)
    : runtime(open_for_bench(setup)),
      layer(bench_layers(setup, runtime.arithmetic, {0.25})[0]),
      team(runtime.devices.pointers()),
      nccl(nccl_beside(runtime)) {
  require(team.size() > 1, "this benchmark needs several ranks; ask for them with --ranks");
  // Other traffic on the host makes single readings stray by a tenth.
  const std::array readings{measure_links(team), measure_links(team), measure_links(team)};
  for (int rank = 0; rank < team.size(); ++rank) {
    link_rates.push_back(median({readings[0][rank], readings[1][rank], readings[2][rank]}));
  }
  link_rate = std::accumulate(link_rates.begin(), link_rates.end(), 0.0);
}

Plan Rig::plan(Strategy strategy) const {
  return make_plan(*layer.mask, layer.shape, runtime.fabric->topology(), strategy);
}

std::shared_ptr<const Schedule> Rig::schedule(const Plan& plan, std::optional<int> chunks) const {
  const Routing routing(plan, *layer.mask);
  return std::make_shared<Schedule>(make_schedule(
      plan, routing, layer.mask, layer.shape, layer.block_lengths,
      {chunks.value_or(chunk_count(plan, routing, layer.shape, runtime.fabric->topology()))}));
}

double Rig::bytes(const Plan& plan) const {
  return static_cast<double>(total_bytes(plan, Routing(plan, *layer.mask), layer.shape));
}

std::unique_ptr<Transport> Rig::connect(const Fabric& fabric) {
  return fabric.connect(team, SIZE_MAX);
}

double Rig::seconds_of(const std::function<void(int rank)>& work) {
  constexpr double kRunSeconds = 0.05;  // so that starting the threads does not count
  int repeats = 1;
  const auto run = [&] {
    team.run([&](int rank) {
      for (int i = 0; i < repeats; ++i) work(rank);
    });
  };
  const Stopwatch first;
  run();
  repeats += static_cast<int>(kRunSeconds / first.seconds());
  return median_seconds(run) / repeats;
}

}  // namespace sparsp
