#include "runtime/runtime.hpp"

#include <numeric>

#include "sparsp/names.hpp"
#include "support/require.hpp"

namespace sparsp {

std::optional<int> launched_rank() {
  const std::optional<Launch> launch = find_launch();
  return launch ? std::optional(launch->rank) : std::nullopt;
}

Runtime::Runtime(const Hardware& hardware, const std::function<Cluster::Terms()>& terms)
    : max_memory_bytes(hardware.max_memory_bytes) {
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
  arithmetic = {choose_type(*devices.whole, hardware.precision),
                hardware.precision == Precision::int8};
  if (hardware.timeout_seconds) {
    for (const auto& device : devices.ranks) device->timeout().seconds = timeout;
    for (Device* device : devices.wholes()) device->timeout().seconds = timeout;
  }
  if (launch) {
    Timeout& waiting = devices.ranks[0]->timeout();
    Cluster::Terms own = terms ? terms() : Cluster::Terms();
    own["device"] = devices.whole->is_cpu() ? "cpu" : "card";
    own["precision"] =
        name_of(hardware.precision == Precision::automatic && !devices.whole->is_cpu()
                    ? hardware.precision
                    : arithmetic.precision());
    cluster =
        std::make_unique<Cluster>(*launch, own, hardware.timeout_seconds.value_or(kJoiningSeconds));
    cluster->set_deadline(waiting.seconds);
    waiting.check = [peers = cluster.get()] { peers->check(); };
  }
  fabric = std::make_unique<Fabric>(devices.pointers(), hardware.transport, cluster.get());
  may_leave_cards_out = !hardware.ranks && !hardware.device.starts_with("cuda:") &&
                        hardware.transport != TransportKind::nccl;
}

std::vector<int> Runtime::all_cards() const {
  std::vector<int> cards(devices.wholes().size());
  std::iota(cards.begin(), cards.end(), 0);
  return cards;
}

const Fabric& Runtime::fabric_among(const std::vector<int>& cards) const {
  if (cards.size() == devices.wholes().size()) return *fabric;
  return among_.try_emplace(cards, *fabric, cards).first->second;  // each card is one rank then
}

Runtime::Runtime(const std::vector<DeviceInfo>& ranks, int first_rank, const Topology& topology,
                 Arithmetic own)
    : devices(meta_devices_for(ranks)), arithmetic(own) {
  std::vector<Device*> all(topology.ranks.size());
  std::ranges::copy(devices.pointers(), all.begin() + first_rank);
  fabric = std::make_unique<Fabric>(all, topology);
}

Runtime Runtime::on_meta_devices() const {
  std::vector<DeviceInfo> ranks;
  ranks.reserve(devices.ranks.size());
  for (const auto& device : devices.ranks) ranks.push_back(device->info());
  return {ranks, cluster ? cluster->launch().rank : 0, fabric->topology(), arithmetic};
}

}  // namespace sparsp
