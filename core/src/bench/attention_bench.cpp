#include <algorithm>
#include <numeric>

#include "attention/executor.hpp"
#include "bench/bench_tools.hpp"
#include "plan/cost.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "transfer/links.hpp"
#include "transfer/staged_transport.hpp"

namespace sparsp {
namespace {

/// Layers run back to back, as in a model, so that starting the threads does not count.
constexpr int kRepeats = 3;

/// Moves nothing, which leaves the time of the computing alone.
class NoTransport final : public Transport {
 public:
  using Transport::Transport;
  void begin(int /*rank*/, std::byte* /*memory*/, std::span<const Exchange> /*exchanges*/,
             Cargo /*cargo*/) override {}
  void send(int /*rank*/, int /*exchange*/) override {}
  void receive(int /*rank*/, int /*exchange*/) override {}
  void end(int /*rank*/) override {}
};

class Rig {
 public:
  explicit Rig(const BenchSetup& setup)
      : devices(open_devices(setup.hardware.device, setup.hardware.ranks)),
        type(choose_type(*devices.whole, setup.hardware.precision)),
        layer(bench_layers(setup, type, {0.25})[0]),
        team(devices.pointers()),
        topology(topology_of(devices.pointers())) {
    require(team.size() > 1, "this benchmark needs several ranks; ask for them with --ranks");
    const std::vector<double> rates = measure_links(team);
    for (int rank = 0; rank < team.size(); ++rank)
      topology.ranks[rank].link_bytes_per_second = rates[rank];
    link_rate = std::accumulate(rates.begin(), rates.end(), 0.0);
  }

  [[nodiscard]] Plan plan(Strategy strategy) const {
    return make_plan(*layer.mask, layer.shape, topology, strategy);
  }

  [[nodiscard]] std::shared_ptr<const Schedule> schedule(const Plan& plan) const {
    return std::make_shared<Schedule>(make_schedule(plan, Routing(plan, *layer.mask), layer.mask,
                                                    layer.shape, layer.block_lengths));
  }

  [[nodiscard]] double bytes(const Plan& plan) const {
    return static_cast<double>(total_bytes(plan, Routing(plan, *layer.mask), layer.shape));
  }

  double seconds_of(const std::function<void(int rank)>& work) {
    return median_seconds([&] {
             team.run([&](int rank) {
               for (int i = 0; i < kRepeats; ++i) work(rank);
             });
           }) /
           kRepeats;
  }

  OpenDevices devices;
  DType type;
  BenchLayer layer;
  Team team;
  Topology topology;
  double link_rate = 0;  ///< All ranks together, each way.
};

double time_attention(Rig& rig, const Plan& plan, Transport& transport) {
  struct Rank {
    Tensor input, output;
    std::unique_ptr<Executor> executor;
  };
  const AttentionShape& shape = rig.layer.shape;
  const auto schedule = rig.schedule(plan);
  std::vector<Rank> ranks(rig.team.size());
  rig.team.run([&](int rank) {
    Device& device = rig.team.device(rank);
    const std::int64_t rows = std::ranges::count(plan.home, rank) * shape.block_size;
    const std::int64_t width = std::int64_t{shape.heads} * shape.head_size;
    ranks[rank] = {device.tensor(rig.type, 3 * rows, width), device.tensor(rig.type, rows, width),
                   std::make_unique<Executor>(
                       device, transport, rank,
                       kernels::TileArray{nullptr, rig.type, shape.block_size, shape.head_size})};
    fill_randomly(device, ranks[rank].input);
    const int tiles = schedule->ranks[rank].tile_count;
    fill_randomly(device, ranks[rank].executor->tiles(tiles).tile(0).reshaped(
                              std::int64_t{tiles} * shape.block_size, shape.head_size));
  });
  return rig.seconds_of([&](int rank) {
    const Rank& mine = ranks[rank];
    const auto part = [&](int index) {
      return [&mine, index] {
        return HeadRows{mine.input.row_range(index * mine.output.rows, mine.output.rows)};
      };
    };
    mine.executor->run(schedule, {part(0), part(1), part(2)}, mine.output);
  });
}

}  // namespace

BenchResult bench_attention(const BenchSetup& setup) {
  Rig rig(setup);
  const Plan ours = rig.plan(Strategy::automatic);
  NoTransport nothing(rig.team.size());
  const double computing = time_attention(rig, ours, nothing);
  const double moving = rig.bytes(ours) / rig.link_rate;
  const double floor = std::max(computing, moving);
  const double slowdown =
      computing /
      evaluate_plan(ours, *rig.layer.mask, rig.layer.shape, rig.topology).compute_seconds;
  Topology measured = rig.topology;
  for (RankSpeed& rank : measured.ranks) rank.flops /= slowdown;

  Plan overlapped = rig.plan(Strategy::ulysses);
  overlapped.strategy = Strategy::automatic;
  BenchResult result{fmt::format("Attention, {}, {}", rig.layer.describe(), rig.layer.name),
                     describe_ranks(rig.devices)};
  for (const auto& [name, plan] : {std::pair("auto", ours),
                                   {"sparsp", rig.plan(Strategy::sparsp)},
                                   {"ulysses, overlapped", overlapped},
                                   {"ulysses", rig.plan(Strategy::ulysses)},
                                   {"ring", rig.plan(Strategy::ring)}}) {
    const double seconds = time_attention(rig, plan, *make_staged_transport(rig.team));
    const double predicted =
        evaluate_plan(plan, *rig.layer.mask, rig.layer.shape, measured).predicted_seconds;
    result.rows.push_back({name,
                           {{"seconds", seconds},
                            {"over_floor", seconds / floor},
                            {"bytes", rig.bytes(plan)},
                            {"predicted_seconds", predicted}}});
  }
  result.rows.push_back({"floor: compute alone", {{"seconds", computing}}});
  result.rows.push_back({"floor: bytes over the links", {{"seconds", moving}}});
  return result;
}

BenchResult bench_transfer(const BenchSetup& setup) {
  constexpr std::int64_t kGemmSide = 4096;
  Rig rig(setup);
  const Plan plan = rig.plan(Strategy::automatic);
  const auto schedule = rig.schedule(plan);
  const auto transport = make_staged_transport(rig.team);
  const std::int64_t side = rig.team.device(0).is_cpu() ? kGemmSide / 16 : kGemmSide;
  std::vector<Buffer> memory(rig.team.size());
  std::vector<Tensor> operands(rig.team.size());
  rig.team.run([&](int rank) {
    Device& device = rig.team.device(rank);
    const double bytes_a_tile =
        tile_bytes(rig.layer.shape) + sizeof(float) * rig.layer.shape.block_size;
    memory[rank] =
        device.allocate(static_cast<std::size_t>(schedule->ranks[rank].tile_count * bytes_a_tile));
    operands[rank] = device.tensor(rig.type, 3 * side, side);
    fill_randomly(device, operands[rank]);
  });
  const auto multiply = [&](int rank, int count) {
    const auto part = [&](int index) { return operands[rank].row_range(index * side, side); };
    for (int i = 0; i < count; ++i)
      rig.team.device(rank).kernels().matmul({part(0), part(1), part(2)});
  };
  const auto exchange = [&](int rank, int products) {
    const int exchanges = count_of(schedule->exchanges);
    transport->begin(rank, memory[rank].data(), schedule->exchanges, Cargo::tiles);
    for (int index = 0; index < exchanges; ++index) transport->send(rank, index);
    multiply(rank, products);
    for (int index = 0; index < exchanges; ++index) transport->receive(rank, index);
    transport->end(rank);
  };

  const double moving = rig.seconds_of([&](int rank) { exchange(rank, 0); });
  // Just enough products to outlast the copies, so that any extra time is the products' own.
  const double one_product = rig.seconds_of([&](int rank) { multiply(rank, 8); }) / 8;
  const int products = 1 + static_cast<int>(1.2 * moving / one_product);
  const double alone = rig.seconds_of([&](int rank) { multiply(rank, products); });
  const double together = rig.seconds_of([&](int rank) { exchange(rank, products); });
  const double rate = rig.bytes(plan) / moving;
  return {fmt::format("Transfers of attention, {}, {}", rig.layer.describe(), rig.layer.name),
          describe_ranks(rig.devices),
          {{"plain pinned copies, each way", {{"gb_per_second", rig.link_rate / 1e9}}},
           {"staged",
            {{"gb_per_second", rate / 1e9},
             {"ratio", rate / rig.link_rate},
             {"seconds", moving},
             {"bytes", rig.bytes(plan)}}},
           {"GEMM alone", {{"seconds", alone}}},
           {"GEMM beside staged", {{"ratio", together / alone}, {"seconds", together}}}}};
}

}  // namespace sparsp
