#pragma once

#include "sparsp/hardware.hpp"
#include "support/bytes.hpp"
#include "transfer/nccl_transport.hpp"

namespace sparsp {

/// Whether each is a GPU, and no two share one.
[[nodiscard]] bool have_own_cards(const std::vector<Device*>& devices);

/// What joins all ranks of a job, in this process and in others: which route each pair takes, and
/// how fast everything is.
class Fabric {
 public:
  /// With a cluster, `local` holds this process's one rank. Throws InvalidArgument if the devices
  /// cannot use that transport.
  Fabric(const std::vector<Device*>& local, TransportKind kind, Cluster* cluster = nullptr);
  /// For a dry run on meta devices, which is no other process's business. `all` is as devices().
  Fabric(std::vector<Device*> all, Topology topology)
      : devices_(std::move(all)),
        cluster_(nullptr),
        topology_(std::move(topology)),
        direct_from_(devices_.size()) {}

  /// Some of the ranks of one process, numbered anew. `all` must not use NCCL.
  Fabric(const Fabric& all, const std::vector<int>& ranks);

  /// [rank], null for those of other processes.
  [[nodiscard]] const std::vector<Device*>& devices() const { return devices_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Link rates are measured, but rounded so that noise does not change plans from run to run.
  [[nodiscard]] const Topology& topology() const { return topology_; }
  /// [rank]: those rates as they were measured, or 0. Empty for a dry run.
  [[nodiscard]] const std::vector<double>& link_capacities() const { return link_capacities_; }
  /// "staged", "peer", "peer and staged", "nccl" or "sockets"; "none" for one rank.
  [[nodiscard]] std::string routes() const;

  /// A transport for a team of these ranks. `round_bytes` is about what a rank sends in a round.
  [[nodiscard]] std::unique_ptr<Transport> connect(Team& team, std::size_t round_bytes) const;

  [[nodiscard]] bool spans_processes() const { return cluster_ != nullptr; }
  /// Fills in the entries of other processes' ranks. Every process must call this.
  void all_gather(std::vector<std::string>& by_rank, double timeout_scale = 1) const;
  /// Adds the other processes' values to ours, in the order of their ranks. Every process must call
  /// this.
  template <typename Value>
  void gather(std::vector<Value>& values) const {
    if (cluster_ == nullptr) return;
    std::string all;
    for (const std::string& part : cluster_->gather(raw_bytes(values))) all += part;
    values = values_in<Value>(all);
  }

 private:
  void test_routes(TransportKind kind);
  void measure_topology();

  std::vector<Device*> devices_;
  Cluster* cluster_;
  std::vector<std::string> names_;
  Topology topology_;
  std::vector<double> link_capacities_;
  std::vector<std::uint64_t> direct_from_;
  std::unique_ptr<NcclWorld> nccl_;
};

}  // namespace sparsp
