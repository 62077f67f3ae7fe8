#pragma once

#include "sparsp/links.hpp"
#include "transfer/team.hpp"

namespace sparsp {

/// The most that a link can do: large copies to and from pinned memory, both ways at once.
class PlainCopies {
 public:
  explicit PlainCopies(Device& device);
  /// Queues at least `bytes` each way.
  void queue(std::size_t bytes);

 private:
  Device& device_;
  Buffer near_;
  Buffer far_;
};

/// [rank]: bytes a second each way, to and from pinned memory at once. Cards take turns, and the
/// slices of one share it.
[[nodiscard]] std::vector<double> measure_links(Team& team);

/// Sends a test pattern by each route. Throws Stalled, naming the pair, if a copy hangs. A direct
/// route that hung once on this computer is not tried again, and a damaged one is closed.
[[nodiscard]] PairLink measure_pair(Device& from, Device& to, bool tries_peer = true);

}  // namespace sparsp
