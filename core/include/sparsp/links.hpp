#pragma once

#include "sparsp/hardware.hpp"
#include "sparsp/plan.hpp"

namespace sparsp {

enum class PeerAccess : std::uint8_t {
  refused,
  corrupt,  ///< The cards claim it, but a test copy did not arrive intact.
  works
};

/// The two routes from one rank to another, each timed on its own.
struct PairLink {
  int from = 0;
  int to = 0;
  std::string path;  ///< What lies between them, such as "a PCIe switch".
  double staged_bytes_per_second = 0;
  PeerAccess peer = PeerAccess::refused;
  double peer_bytes_per_second = 0;

  [[nodiscard]] bool prefers_peer() const {
    return peer_bytes_per_second > staged_bytes_per_second;
  }
};

struct LinkSurvey {
  std::vector<std::string> devices;  ///< [rank]
  std::vector<int> numa_nodes;       ///< [rank], or -1 where unknown.
  /// Link rates are measured with all ranks copying both ways at once; speeds are estimates.
  Topology topology;
  std::vector<PairLink> pairs;
};

/// Copies test data for a second or so. With TransportKind::staged, no direct copy is tried.
[[nodiscard]] SPARSP_API LinkSurvey survey_links(const Hardware& hardware);

}  // namespace sparsp
