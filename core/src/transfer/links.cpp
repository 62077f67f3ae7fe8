#include "transfer/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "platform/environment.hpp"
#include "support/numbers.hpp"
#include "transfer/copy_transport.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kPlainChunkBytes = std::size_t{4} << 20U;
constexpr std::size_t kPlainSpanBytes = 8 * kPlainChunkBytes;  // past the host's caches
constexpr std::size_t kTestBytes = std::size_t{16} << 20U;
constexpr int kTestRounds = 4;
constexpr double kTestTimeoutSeconds = 10;

/// A test pattern on one device, and room for it on another.
class PairTest {
 public:
  PairTest(Device& from, Device& to) : team_({&from, &to}), exchanges_(1) {
    // Half of it is scattered, as tiles are, so that it takes their path.
    constexpr std::size_t kParts = 64;
    constexpr std::size_t kPartBytes = kTestBytes / kParts;
    exchanges_[0].add({0, 1, 0, 0, kTestBytes / 2});
    for (std::size_t part = kParts - 1; part >= kParts / 2; --part)
      exchanges_[0].add({0, 1, part * kPartBytes, part * kPartBytes, kPartBytes});
    team_.run([&](int rank) {
      Device& device = team_.device(rank);
      memory_[rank] = device.allocate(kTestBytes);
      pinned_[rank] = device.allocate_pinned(kTestBytes);
      if (rank == 1) return;
      for (std::uint64_t i = 0; i < kTestBytes / sizeof i; ++i)
        pinned_[0].as<std::uint64_t>()[i] = (i + 1) * 0x9E3779B97F4A7C15;
      device.copy(memory_[0].data(), pinned_[0].data(), kTestBytes, Lane::compute);
    });
  }

  /// Bytes a second, or 0 if the pattern did not arrive intact.
  double measure(bool is_direct) {
    const auto transport = make_copy_transport(team_, {{0, is_direct ? 1U : 0U}, 2 * kTestBytes});
    double seconds = 0;
    team_.run([&](int rank) {
      Device& device = team_.device(rank);
      if (rank == 1) device.clear(memory_[1].data(), kTestBytes);
      for (const int rounds : {1, kTestRounds}) {  // the first warms up
        team_.barrier(rank);
        const Stopwatch stopwatch;
        for (int round = 0; round < rounds; ++round) {
          transport->begin(rank, memory_[rank].data(), exchanges_, Channel::tiles);
          transport->send(rank, Channel::tiles, 0);
          transport->receive(rank, Channel::tiles, 0);
          transport->end(rank);
        }
        device.synchronize();
        if (rank == 1) seconds = stopwatch.seconds();
      }
      if (rank == 1) device.copy(pinned_[1].data(), memory_[1].data(), kTestBytes, Lane::compute);
    });
    return std::memcmp(pinned_[0].data(), pinned_[1].data(), kTestBytes) == 0
               ? kTestRounds * kTestBytes / seconds
               : 0;
  }

 private:
  Team team_;
  std::vector<Exchange> exchanges_;
  std::array<Buffer, 2> memory_;
  std::array<Buffer, 2> pinned_;
};

/// Empty for the CPU.
std::filesystem::path mark_of_a_hang(const Device& from, const Device& to) {
  if (from.info().pci_address.empty()) return {};
  return state_folder() / "sparsp" /
         fmt::format("no-peer-copies-{}-to-{}", from.info().pci_address, to.info().pci_address);
}

}  // namespace

PairLink measure_pair(Device& from, Device& to, bool tries_peer) {
  PairTest test(from, to);
  PairLink speed{.staged_bytes_per_second = test.measure(false)};
  if (speed.staged_bytes_per_second == 0) {
    const bool has_changed = from.stop_batching_copies();
    if (to.stop_batching_copies() || has_changed)
      speed.staged_bytes_per_second = test.measure(false);
  }
  if (speed.staged_bytes_per_second == 0) {
    throw std::runtime_error(
        fmt::format("a test copy from {} to {} through host memory arrived damaged; check the "
                    "risers and the RAM",
                    from.info().name, to.info().name));
  }
  to.make_current();
  const std::filesystem::path mark = mark_of_a_hang(from, to);
  if (std::error_code error; exists(mark, error)) {
    to.close_peer(from);
    return speed;
  }
  if (!tries_peer || !to.open_peer(from)) return speed;
  const double timeout = to.timeout().seconds;
  to.timeout().seconds = std::min(timeout, kTestTimeoutSeconds);
  try {
    speed.peer_bytes_per_second = test.measure(true);
  } catch (const Stalled&) {
    std::error_code error;
    create_directories(mark.parent_path(), error);
    const bool is_marked = std::ofstream(mark).good();
    throw Stalled(fmt::format(
        "a direct test copy from {} to {} hangs; {}, or check that "
        "PCIe ACS is off and that the IOMMU is off or in passthrough mode",
        from.info().name, to.info().name,
        is_marked
            ? "run again, which goes through host memory as long as " + mark.string() + " exists"
            : "use --transport staged"));
  }
  to.timeout().seconds = timeout;
  speed.peer = speed.peer_bytes_per_second > 0 ? PeerAccess::works : PeerAccess::corrupt;
  if (!speed.prefers_peer()) to.close_peer(from);
  return speed;
}

PlainCopies::PlainCopies(Device& device)
    : device_(device),
      near_(device.allocate(2 * kPlainSpanBytes)),
      far_(device.allocate_pinned(2 * kPlainSpanBytes)) {}

void PlainCopies::queue(std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kPlainChunkBytes) {
    const std::size_t out = done % kPlainSpanBytes;
    const std::size_t in = kPlainSpanBytes + out;
    device_.copy(far_.data() + out, near_.data() + out, kPlainChunkBytes, Lane::outgoing);
    device_.copy(near_.data() + in, far_.data() + in, kPlainChunkBytes, Lane::incoming);
  }
}

std::vector<double> measure_links(Team& team) {
  std::vector<std::unique_ptr<PlainCopies>> copies(team.size());
  std::vector<double> rates(team.size());
  std::set<int> cards;
  for (const int rank : team.local_ranks()) cards.insert(team.device(rank).info().card);
  team.run([&](int rank) {
    Device& device = team.device(rank);
    PlainCopies& mine = *(copies[rank] = std::make_unique<PlainCopies>(device));
    for (const int card : cards) {
      const bool has_turn = card == device.info().card;
      for (const std::size_t bytes :
           {kPlainSpanBytes, 8 * kPlainSpanBytes}) {  // the first warms up
        team.barrier(rank);
        const Stopwatch stopwatch;
        if (has_turn) mine.queue(bytes);
        device.synchronize();
        // Slices of a card may be served one after another, so each is timed until all are done.
        team.barrier(rank);
        if (has_turn) rates[rank] = static_cast<double>(bytes) / stopwatch.seconds();
      }
    }
  });
  return rates;
}

}  // namespace sparsp
