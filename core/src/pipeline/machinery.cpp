#include "pipeline/machinery.hpp"

#include "support/require.hpp"

namespace sparsp {

std::optional<int> launched_rank() {
  const std::optional<Launch> launch = find_launch();
  return launch ? std::optional(launch->rank) : std::nullopt;
}

Machinery::Machinery(const Hardware& hardware) {
  constexpr double kLongestTimeoutSeconds = 1e6;
  constexpr double kJoiningSeconds = 120;
  const double timeout = hardware.timeout_seconds.value_or(1);
  require(timeout > 0 && timeout <= kLongestTimeoutSeconds,
          "the timeout is {} seconds; it must be above 0 and at most {}", timeout,
          kLongestTimeoutSeconds);
  const std::optional<Launch> launch =
      hardware.transport == TransportKind::nccl ? find_launch() : std::nullopt;
  if (launch) {
    require(hardware.ranks.value_or(launch->size) == launch->size,
            "{} ranks were asked for, but {} processes were started, and each is one rank",
            hardware.ranks.value_or(0), launch->size);
  }
  devices = launch ? open_one_of(hardware.device, launch->local_rank)
                   : open_devices(hardware.device, hardware.ranks);
  type = choose_type(*devices.whole, hardware.precision);
  if (hardware.timeout_seconds) {
    for (const auto& device : devices.ranks) device->patience().seconds = timeout;
    devices.whole->patience().seconds = timeout;
  }
  if (launch) {
    Patience& patience = devices.ranks[0]->patience();
    cluster =
        std::make_unique<Cluster>(*launch, hardware.timeout_seconds.value_or(kJoiningSeconds));
    cluster->set_deadline(patience.seconds);
    patience.check = [peers = cluster.get()] { peers->check(); };
    const bool is_cpu = devices.whole->is_cpu();
    cluster->require_same(fmt::format("{} in {}", is_cpu ? "the CPU" : "a card",
                                      type == DType::f32 ? "fp32" : "bf16"));
  }
  fabric = std::make_unique<Fabric>(devices.pointers(), hardware.transport, cluster.get());
}

}  // namespace sparsp
