#pragma once

#include "transfer/cluster.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// NCCL's communicators for all ranks of a job. They must outlive their transports.
class NcclWorld {
 public:
  NcclWorld() = default;
  NcclWorld(const NcclWorld&) = delete;
  NcclWorld& operator=(const NcclWorld&) = delete;
  virtual ~NcclWorld() = default;

  /// Each exchange becomes one group of sends and receives.
  [[nodiscard]] virtual std::unique_ptr<Transport> connect(Team& team) = 0;
};

[[nodiscard]] bool has_nccl();

/// `everyone` holds all ranks, each on a card of its own. Without a cluster they are all local.
[[nodiscard]] std::unique_ptr<NcclWorld> open_nccl(Team& everyone, Cluster* cluster);

}  // namespace sparsp
