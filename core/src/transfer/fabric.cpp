#include "transfer/fabric.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "device/cpu_device.hpp"
#include "plan/cost.hpp"
#include "support/bits.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"
#include "transfer/copy_transport.hpp"
#include "transfer/links.hpp"
#include "transfer/socket_transport.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kLeastPoolBytes = std::size_t{1} << 20U;

/// A card that is this full will be left out, or refused, by the memory plan.
bool has_room_for_tests(Device* device) {
  constexpr std::size_t kTestsBytes = std::size_t{128} << 20U;
  return device->free_bytes() >= kTestsBytes;
}

}  // namespace

bool have_own_cards(const std::vector<Device*>& devices) {
  std::set<int> cards;
  for (const Device* device : devices) cards.insert(device->info().cuda_index);
  return cards.size() == devices.size() && !devices[0]->is_cpu();
}

Fabric::Fabric(const std::vector<Device*>& local, TransportKind kind, Cluster* cluster)
    : devices_(local), cluster_(cluster) {
  if (cluster != nullptr) {
    devices_.assign(cluster->launch().size, nullptr);
    devices_[cluster->launch().rank] = local[0];
  }
  direct_from_.resize(devices_.size());
  const bool is_cpu = local[0]->is_cpu();
  if (kind == TransportKind::nccl && cluster == nullptr) {
    require(have_own_cards(local),
            "--transport nccl needs a card for each rank, or a process for each from mpirun, srun "
            "or torchrun");
  }
  measure_topology();
  if (devices_.size() == 1) return;
  if (kind == TransportKind::nccl) {
    Team everyone(devices_);
    if (!is_cpu) nccl_ = open_nccl(everyone, cluster);
  } else {
    test_routes(kind);
  }
}

Fabric::Fabric(const Fabric& all, const std::vector<int>& ranks)
    : cluster_(nullptr), topology_(topology_among(all.topology_, ranks)) {
  for (const int to : ranks) {
    devices_.push_back(all.devices_[to]);
    names_.push_back(devices_.back()->info().name);
    if (!all.link_capacities_.empty()) link_capacities_.push_back(all.link_capacities_[to]);
    std::uint64_t& direct = direct_from_.emplace_back();
    for (int from = 0; from < count_of(ranks); ++from)
      direct |= (all.direct_from_[to] & bit(ranks[from])) != 0 ? bit(from) : 0;
  }
}

void Fabric::measure_topology() {
  Team everyone(devices_);
  const bool is_worth_measuring =
      cluster_ == nullptr && everyone.size() > 1 && !devices_[0]->is_cpu();
  std::vector<Device*> roomy = devices_;
  for (Device*& device : roomy) {
    if (!is_worth_measuring || !has_room_for_tests(device)) device = nullptr;
  }
  Team measured(roomy);
  const std::vector<double>& rates = link_capacities_ = measure_links(measured);
  names_.resize(everyone.size());
  for (const int rank : everyone.local_ranks()) {
    const DeviceInfo& info = devices_[rank]->info();
    RankSpeed speed{info.flops, info.link_bytes_per_second, -1, info.int8_speedup};
    // Fewer lanes, an older slot and a shared switch all cost a power of two.
    if (rates[rank] > 0)
      speed.link_bytes_per_second *=
          std::exp2(std::round(std::log2(rates[rank] / info.link_bytes_per_second)));
    const auto is_on_its_card = [&](const Device* other) {
      return other->info().card == info.card;
    };
    if (is_worth_measuring && std::ranges::count_if(devices_, is_on_its_card) > 1)
      speed.shared_link = info.card;
    topology_.ranks.push_back(speed);
    names_[rank] = info.name;
  }
  topology_.shares_processor =
      cluster_ == nullptr && devices_[0]->info().card < 0 && !has_cores_for(everyone.size());
  gather(topology_.ranks);
  all_gather(names_);
}

void Fabric::test_routes(TransportKind kind) {
  for (int to = 0; to < count_of(devices_); ++to) {
    for (int from = 0; from < count_of(devices_); ++from) {
      Device& source = *devices_[from];
      Device& target = *devices_[to];
      // Slices stand in for cards without peer access, unless they are told otherwise.
      if (from == to || (source.info().card == target.info().card && kind != TransportKind::peer))
        continue;
      if (!has_room_for_tests(&source) || !has_room_for_tests(&target)) continue;
      target.make_current();
      const bool tries_peer = kind != TransportKind::staged && target.open_peer(source);
      // Each card's staged copies are tested once each way.
      if ((tries_peer || (from + 1) % count_of(devices_) == to) &&
          measure_pair(source, target, tries_peer).prefers_peer())
        direct_from_[to] |= bit(from);
    }
  }
}

std::string Fabric::routes() const {
  const int ranks = count_of(devices_);
  if (ranks == 1) return "none";
  if (nccl_) return "nccl";
  if (cluster_ != nullptr) return "sockets";
  const int direct = count_bits(direct_from_);
  return direct == 0 ? "staged" : direct == ranks * (ranks - 1) ? "peer" : "peer and staged";
}

std::unique_ptr<Transport> Fabric::connect(Team& team, std::size_t round_bytes) const {
  if (nccl_) return nccl_->connect(team);
  if (cluster_ != nullptr) return make_socket_transport(team, *cluster_);
  CopyOptions options;
  options.pool_bytes = std::clamp(round_bytes, kLeastPoolBytes, options.pool_bytes);
  for (int to = 0; to < team.size(); ++to) {
    options.direct_from.push_back(direct_from_[team.first_rank() + to] >> team.first_rank() &
                                  (bit(team.size()) - 1));
  }
  return make_copy_transport(team, options);
}

void Fabric::all_gather(std::vector<std::string>& by_rank, double timeout_scale) const {
  if (cluster_ != nullptr)
    by_rank = cluster_->gather(by_rank[cluster_->launch().rank], timeout_scale);
}

}  // namespace sparsp
