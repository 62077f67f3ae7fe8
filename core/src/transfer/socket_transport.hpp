#pragma once

#include "transfer/cluster.hpp"
#include "transfer/transport.hpp"

namespace sparsp {

/// Between processes on the CPU, where NCCL cannot go. It overlaps nothing.
[[nodiscard]] std::unique_ptr<Transport> make_socket_transport(Team& team, Cluster& cluster);

}  // namespace sparsp
