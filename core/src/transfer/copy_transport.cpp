#include "transfer/copy_transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "device/tracer.hpp"
#include "support/bits.hpp"
#include "support/numbers.hpp"

// An exchange goes in waves. In each, every rank queues one batch of uploads, the threads meet, and
// every rank queues one batch of downloads. CUDA can only wait for an event that is already
// recorded, and the meeting ensures that: a rank may rely on all uploads of this wave, and on all
// downloads of the wave before the last.

namespace sparsp {
namespace {

/// Small waves are downloaded while they are still in the processor's cache.
constexpr std::size_t kUsualWaveBytes = std::size_t{2} << 20U;
constexpr std::size_t kWavesInPool = 4;
/// Far enough for the host to queue a whole layer without waiting.
constexpr std::int64_t kMostWavesAhead = 256;
constexpr std::int64_t kWavesAtOnce = 16;
constexpr std::size_t kAlignment = 256;

/// A stretch of a rank's memory on its way through that rank's pool.
struct Chunk {
  std::size_t source = 0;
  std::size_t bytes = 0;
  std::size_t staged = 0;
};

/// What the other ranks need to know of a rank's wave.
struct Offer {
  std::byte* memory = nullptr;
  std::vector<Chunk> chunks;
  bool has_more = false;
};

struct Milestones {
  std::unique_ptr<Event> ready;  ///< The sources are computed.
  std::unique_ptr<Event> sent;
  std::unique_ptr<Event> received;
  std::uint64_t senders = 0;
};

struct Sender {
  Buffer pool;
  std::int64_t wave = 0;
  /// Counted without wrapping: where the pool's next chunk goes, and where each wave in it starts.
  std::size_t position = 0;
  std::deque<std::pair<std::int64_t, std::size_t>> starts;
  std::array<Offer, 2> offers;
  std::vector<Milestones> milestones;
};

/// Every byte of `ranges` once, in order.
std::deque<Chunk> join_ranges(std::vector<std::pair<std::size_t, std::size_t>> ranges) {
  std::ranges::sort(ranges);
  std::deque<Chunk> chunks;
  for (const auto& [begin, end] : ranges) {
    if (chunks.empty() || begin > chunks.back().source + chunks.back().bytes)
      chunks.push_back({begin});
    chunks.back().bytes = std::max(chunks.back().bytes, end - chunks.back().source);
  }
  return chunks;
}

class CopyTransport final : public Transport {
 public:
  CopyTransport(Team& team, CopyOptions options)
      : Transport(team), direct_from_(std::move(options.direct_from)), ranks_(team.size()) {
    most_wave_bytes_ = round_up(options.pool_bytes / kWavesInPool, kAlignment);
    direct_from_.resize(team.size());
    if (team.size() > 1) team.run([this](int rank) { prepare(rank); });
  }

  [[nodiscard]] std::string describe_stall() const override {
    const std::int64_t end = std::ranges::max_element(ranks_, {}, &Sender::wave)->wave;
    for (std::int64_t wave = std::max<std::int64_t>(end - kMostWavesAhead + 2, 0); wave < end;
         ++wave) {
      for (int to = 0; to < team().size(); ++to) {
        if (wave < ranks_[to].wave && !at(to, wave).received->is_reached() &&
            at(to, wave).senders != 0)
          return blame(to, wave);
      }
    }
    return {};
  }

 private:
  void prepare(int rank) {
    Sender& self = ranks_[rank];
    Device& device = team().device(rank);
    for (int to = 0; to < team().size() && self.pool.size() == 0; ++to) {
      if (to != rank && !is_direct(rank, to))
        self.pool = device.allocate_pinned(kWavesInPool * most_wave_bytes_);
    }
    self.milestones.resize(kMostWavesAhead);
    for (Milestones& wave : self.milestones)
      wave = {device.make_event(), device.make_event(), device.make_event()};
  }

  [[nodiscard]] bool is_direct(int from, int to) const {
    return (direct_from_[to] & bit(from)) != 0;
  }

  [[nodiscard]] const Milestones& at(int rank, std::int64_t wave) const {
    return ranks_[rank].milestones[wave % kMostWavesAhead];
  }

  /// Even waves, large enough for a whole round to be queued ahead.
  [[nodiscard]] std::size_t bytes_in_a_wave(int rank, const std::deque<Chunk>& chunks) const {
    const std::size_t most = std::min(
        std::max(kUsualWaveBytes, round_bytes(rank) / team().size() / (kMostWavesAhead / 2)),
        most_wave_bytes_);
    std::size_t bytes = 0;
    for (const Chunk& chunk : chunks) bytes += round_up(chunk.bytes, kAlignment);
    return bytes == 0 ? 0 : round_up(ceil_div(bytes, ceil_div(bytes, most)), kAlignment);
  }

  const Event* start(int rank, const Exchange& exchange, Lane lane) override {
    Sender& self = ranks_[rank];
    Device& device = team().device(rank);
    std::vector<std::pair<std::size_t, std::size_t>> staged;
    std::vector<Copy> incoming;
    bool sends = false;
    for (const Copy& copy : exchange.copies) {
      if (copy.to == rank) incoming.push_back(copy);
      if (copy.from != rank) continue;
      sends = true;
      if (!is_direct(rank, copy.to)) staged.emplace_back(copy.source, copy.source + copy.bytes);
    }
    std::deque<Chunk> chunks = join_ranges(std::move(staged));
    const std::size_t quota = bytes_in_a_wave(rank, chunks);
    for (bool is_first = true, has_more = true; has_more; is_first = false, ++self.wave) {
      // The next few waves reuse the events of earlier ones, which must be over.
      if (self.wave % kWavesAtOnce == 0)
        device.await(*at(rank, self.wave + kWavesAtOnce - 1).received);
      if (is_first && sends) {
        device.record(*at(rank, self.wave).ready, lane);
        if (!chunks.empty()) device.wait(Lane::outgoing, *at(rank, self.wave).ready);
        if (device.tracer() != nullptr) device.tracer()->follow(Lane::outgoing, lane);
      }
      upload(rank, chunks, quota);
      team().barrier(rank);
      download(rank, incoming, is_first);
      has_more = std::ranges::any_of(
          ranks_, [&](const Sender& other) { return other.offers[self.wave % 2].has_more; });
    }
    return at(rank, self.wave - 1).received.get();
  }

  /// Finds room for `bytes` in the pool, once what lay there has been downloaded.
  std::size_t claim(int rank, std::size_t bytes) {
    Sender& self = ranks_[rank];
    const std::size_t size = self.pool.size();
    if (bytes > 0 && self.position % size + bytes > size)
      self.position = round_up(self.position, size);
    std::int64_t overwritten = -1;
    while (!self.starts.empty() && (self.starts[0].second + size < self.position + bytes ||
                                    self.starts[0].first + kMostWavesAhead / 2 < self.wave)) {
      overwritten = self.starts[0].first;
      self.starts.pop_front();
    }
    for (int to = 0; to < team().size() && overwritten >= 0; ++to) {
      if (to != rank) team().device(rank).wait(Lane::outgoing, *at(to, overwritten).received);
    }
    if (bytes == 0) return 0;
    self.starts.emplace_back(self.wave, self.position);
    return std::exchange(self.position, self.position + bytes) % size;
  }

  /// Slices of a card share its copy engine, which would serve all of one before the next.
  void take_turns(int rank) {
    const std::int64_t earlier = ranks_[rank].wave - 1;
    Device& device = team().device(rank);
    for (int other = 0; other < team().size() && earlier >= 0 && !device.is_cpu(); ++other) {
      if (other != rank && team().device(other).info().card == device.info().card) {
        device.wait(Lane::outgoing, *at(other, earlier).sent);
      }
    }
  }

  void upload(int rank, std::deque<Chunk>& chunks, std::size_t quota) {
    Sender& self = ranks_[rank];
    Device& device = team().device(rank);
    Offer& offer = self.offers[self.wave % 2];
    offer.memory = memory(rank);
    offer.chunks.clear();
    std::size_t bytes = 0;
    while (!chunks.empty() && bytes < quota) {
      const std::size_t taken = std::min(chunks[0].bytes, quota - bytes);
      offer.chunks.push_back({chunks[0].source, taken, bytes});
      bytes += round_up(taken, kAlignment);
      chunks[0].source += taken;
      chunks[0].bytes -= taken;
      if (chunks[0].bytes == 0) chunks.pop_front();
    }
    offer.has_more = !chunks.empty();
    const std::size_t first = claim(rank, bytes);
    if (bytes == 0) return;
    take_turns(rank);
    std::vector<Move> moves;
    for (Chunk& chunk : offer.chunks) {
      chunk.staged += first;
      moves.push_back({self.pool.data() + chunk.staged, offer.memory + chunk.source, chunk.bytes});
      count_sent(rank, chunk.bytes);
    }
    device.copy_all(moves, Lane::outgoing);
    device.record(*at(rank, self.wave).sent, Lane::outgoing);
  }

  void download(int rank, const std::vector<Copy>& copies, bool is_first) {
    const std::int64_t wave = ranks_[rank].wave;
    std::uint64_t& senders = ranks_[rank].milestones[wave % kMostWavesAhead].senders = 0;
    std::vector<Move> moves;
    for (const Copy& copy : copies) {
      const Sender& sender = ranks_[copy.from];
      const Offer& offer = sender.offers[wave % 2];
      const auto add = [&](std::size_t begin, std::size_t end, const std::byte* from) {
        moves.push_back(
            {memory(rank) + copy.destination + (begin - copy.source), from, end - begin});
        count_received(rank, copy.from, end - begin);
        senders |= bit(copy.from);
      };
      const std::size_t end = copy.source + copy.bytes;
      if (is_direct(copy.from, rank)) {
        if (is_first) add(copy.source, end, offer.memory + copy.source);
        continue;
      }
      for (const Chunk& chunk : offer.chunks) {
        const std::size_t begin = std::max(copy.source, chunk.source);
        const std::size_t stop = std::min(end, chunk.source + chunk.bytes);
        if (begin < stop)
          add(begin, stop, sender.pool.data() + chunk.staged + (begin - chunk.source));
      }
    }
    Device& device = team().device(rank);
    for_each_bit(senders, [&](int from) {
      device.wait(Lane::incoming,
                  is_direct(from, rank) ? *at(from, wave).ready : *at(from, wave).sent);
    });
    if (senders != 0) begin_receiving(rank);
    device.copy_all(moves, Lane::incoming);
    device.record(*at(rank, wave).received, Lane::incoming);
  }

  void release_sources(int rank) override {
    Device& device = team().device(rank);
    device.order(Lane::outgoing, Lane::compute);
    const std::int64_t last = ranks_[rank].wave - 1;
    if (last < 0 || std::ranges::count(direct_from_, 0) == team().size()) return;
    team().barrier(rank);
    for (int to = 0; to < team().size(); ++to) {
      if (is_direct(rank, to)) device.wait(Lane::compute, *at(to, last).received);
    }
  }

  [[nodiscard]] std::string blame(int to, std::int64_t wave) const {
    int from = std::countr_zero(at(to, wave).senders);
    for_each_bit(at(to, wave).senders, [&](int sender) {
      if (!at(sender, wave).sent->is_reached()) from = sender;
    });
    if (!at(from, wave).ready->is_reached()) {
      return fmt::format(
          "{} never computed what {} waits for; check that card with nvidia-smi, and dmesg for Xid "
          "errors",
          describe(from), describe(to));
    }
    return fmt::format(
        "the copy from {} to {} is stuck; check that PCIe ACS is off, that the IOMMU is off or in "
        "passthrough mode, and dmesg for errors{}",
        describe(from), describe(to), is_direct(from, to) ? ", or use --transport staged" : "");
  }

  std::vector<std::uint64_t> direct_from_;
  std::size_t most_wave_bytes_ = 0;
  std::vector<Sender> ranks_;
};

}  // namespace

std::unique_ptr<Transport> make_copy_transport(Team& team, CopyOptions options) {
  return std::make_unique<CopyTransport>(team, std::move(options));
}

}  // namespace sparsp
