#include "transfer/nccl_transport.hpp"

#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <deque>
#include <set>
#include <thread>
#include <utility>

#include "device/card_support.hpp"
#include "device/tracer.hpp"
#include "support/bytes.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// One rank's communicator. It does not block, so that every wait can have a deadline.
class Communicator {
 public:
  Communicator(Device& device, int rank) : device_(device), rank_(rank) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  // Closing in good order would need the other ranks, which may have gone.
  ~Communicator() { abort(); }

  void join(const ncclUniqueId& job, int ranks) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    finish(ncclCommInitRankConfig(&handle_, ranks, job, rank_, &config));
  }

  [[nodiscard]] ncclComm_t handle() const {
    if (handle_ == nullptr)
      throw std::runtime_error("NCCL was shut down after a failure; open the devices again");
    return handle_;
  }

  void check(ncclResult_t status) const {
    if (status == ncclSuccess || status == ncclInProgress) return;
    // If a process has gone, that is the better message.
    if (device_.timeout().check) device_.timeout().check();
    throw std::runtime_error(
        fmt::format("NCCL failed on rank {}: {} ({}); NCCL_DEBUG=INFO tells more", rank_,
                    ncclGetErrorString(status), ncclGetLastError(handle_)));
  }

  /// Waits until the call that returned `status` has queued its work.
  void finish(ncclResult_t status) const {
    const Timeout& timeout = device_.timeout();
    for (const Stopwatch waited; status == ncclInProgress; std::this_thread::yield()) {
      check(ncclCommGetAsyncError(handle_, &status));
      if (timeout.check) timeout.check();
      if (waited.seconds() > timeout.seconds) {
        throw Stalled(fmt::format("rank {} waited {:g} s for NCCL", rank_, timeout.seconds));
      }
    }
    check(status);
  }

  void abort() noexcept {
    if (handle_ != nullptr) ncclCommAbort(std::exchange(handle_, nullptr));
  }

 private:
  Device& device_;
  int rank_;
  ncclComm_t handle_ = nullptr;
};

using Communicators = std::vector<std::unique_ptr<Communicator>>;

class NcclTransport final : public Transport {
 public:
  NcclTransport(Team& team, const Communicators& world)
      : Transport(team), world_(world), pending_(team.size()) {}

  [[nodiscard]] std::string describe_stall() const override {
    for (const int rank : team().local_ranks()) {
      for (const Group& group : pending_[rank]) {
        if (group.done->is_reached()) continue;
        return fmt::format(
            "NCCL's exchange between {} and rank {} is stuck; check the network, that PCIe ACS is "
            "off and that the IOMMU is off or in passthrough mode, or set NCCL_P2P_DISABLE=1",
            describe(rank), fmt::join(group.peers, " or "));
      }
    }
    return {};
  }

  void abort() noexcept override {
    for (const int rank : team().local_ranks()) communicator(rank).abort();
  }

 private:
  struct Group {
    std::unique_ptr<Event> done;
    std::set<int> peers;
  };

  [[nodiscard]] Communicator& communicator(int rank) const {
    return *world_[team().first_rank() + rank];
  }

  /// Takes the event of the oldest group if that has finished.
  Group& next_group(int rank) {
    std::deque<Group>& groups = pending_[rank];
    if (groups.empty() || !groups[0].done->is_reached())
      return groups.emplace_back(Group{team().device(rank).make_event()});
    groups.push_back({std::move(groups[0].done)});
    groups.pop_front();
    return groups.back();
  }

  const Event* start(int rank, const Exchange& exchange, Lane lane) override {
    const auto is_ours = [&](const Copy& copy) { return copy.from == rank || copy.to == rank; };
    if (std::ranges::none_of(exchange.copies, is_ours)) return nullptr;
    Device& device = team().device(rank);
    const Communicator& nccl = communicator(rank);
    ncclComm_t handle = nccl.handle();
    auto* stream = static_cast<cudaStream_t>(device.stream_of(Lane::incoming));
    Group& group = next_group(rank);
    device.order(lane, Lane::incoming);
    begin_receiving(rank);
    nccl.check(ncclGroupStart());
    // An error inside the group comes out at its end.
    for (const Copy& copy : exchange.copies) {
      if (!is_ours(copy)) continue;
      const int peer = team().first_rank() + (copy.from == rank ? copy.to : copy.from);
      group.peers.insert(peer);
      if (copy.from == rank) {
        ncclSend(memory(rank) + copy.source, copy.bytes, ncclUint8, peer, handle, stream);
      } else {
        ncclRecv(memory(rank) + copy.destination, copy.bytes, ncclUint8, peer, handle, stream);
        count_received(rank, copy.from, copy.bytes);
      }
    }
    nccl.finish(ncclGroupEnd());
    device.record(*group.done, Lane::incoming);
    return group.done.get();
  }

  void release_sources(int rank) override {
    team().device(rank).order(Lane::incoming, Lane::compute);
  }

  const Communicators& world_;
  std::vector<std::deque<Group>> pending_;
};

class World final : public NcclWorld {
 public:
  World(Team& everyone, Cluster* cluster) : communicators_(everyone.size()) {
    ncclUniqueId job{};
    for (const int rank : everyone.local_ranks()) {
      communicators_[rank] = std::make_unique<Communicator>(everyone.device(rank), rank);
    }
    if (communicators_[0]) communicators_[0]->check(ncclGetUniqueId(&job));
    if (cluster != nullptr) job = value_in<ncclUniqueId>(cluster->gather(raw_bytes_of(job))[0]);
    everyone.run([&](int rank) { communicators_[rank]->join(job, everyone.size()); });
  }

  std::unique_ptr<Transport> connect(Team& team) override {
    return std::make_unique<NcclTransport>(team, communicators_);
  }

 private:
  Communicators communicators_;
};

}  // namespace

bool has_nccl() { return true; }

std::unique_ptr<NcclWorld> open_nccl(Team& everyone, Cluster* cluster) {
  constexpr int kFirstForBlackwell = 22501;
  int version = 0;
  ncclGetVersion(&version);
  for (const Card& card : find_cards().usable) {
    const auto is_on_it = [&](int rank) {
      return everyone.device(rank).info().cuda_index == card.index;
    };
    require(version >= kFirstForBlackwell || card.capability < kBlackwell ||
                std::ranges::none_of(everyone.local_ranks(), is_on_it),
            "{} needs NCCL {} or later, not {}", card.name, format_version(kFirstForBlackwell),
            format_version(version));
  }
  return std::make_unique<World>(everyone, cluster);
}

}  // namespace sparsp
