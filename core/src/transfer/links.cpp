#include "transfer/links.hpp"

#include "support/numbers.hpp"

namespace sparsp {

Topology topology_of(std::span<Device* const> devices) {
  Topology topology;
  for (const Device* device : devices) {
    topology.ranks.push_back({device->info().flops, device->info().link_bytes_per_second});
  }
  return topology;
}

std::vector<double> measure_links(Team& team) {
  constexpr std::size_t kChunkBytes = std::size_t{4} << 20U;
  constexpr std::size_t kDistinctChunks = 8;  // past the host's caches
  constexpr std::size_t kChunks = 64;
  constexpr std::size_t kHalf = kDistinctChunks * kChunkBytes;
  std::vector<Buffer> on_device(team.size());
  std::vector<Buffer> pinned(team.size());
  std::vector<double> rates(team.size());
  team.run([&](int rank) {
    Device& device = team.device(rank);
    std::byte* near = (on_device[rank] = device.allocate(2 * kHalf)).data();
    std::byte* far = (pinned[rank] = device.allocate_pinned(2 * kHalf)).data();
    for (const std::size_t chunks : {kDistinctChunks, kChunks}) {  // the first round warms up
      team.meet(rank);
      const Stopwatch stopwatch;
      for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
        const std::size_t offset = chunk % kDistinctChunks * kChunkBytes;
        device.copy(far + offset, near + offset, kChunkBytes, Lane::outgoing);
        device.copy(near + kHalf + offset, far + kHalf + offset, kChunkBytes, Lane::incoming);
      }
      device.synchronize();
      // Ranks on one link may be served one after another, so each is timed until all are done.
      team.meet(rank);
      rates[rank] = static_cast<double>(chunks * kChunkBytes) / stopwatch.seconds();
    }
  });
  return rates;
}

}  // namespace sparsp
