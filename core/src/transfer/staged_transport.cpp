#include "transfer/staged_transport.hpp"

#include <algorithm>
#include <utility>

namespace sparsp {
namespace {

/// A stretch of a rank's memory on its way through that rank's pinned pool.
struct Chunk {
  std::size_t source = 0;
  std::size_t bytes = 0;
  std::size_t staged = 0;
  const Event* uploaded = nullptr;
};

struct Download {
  std::ptrdiff_t turn = 0;
  const Event* uploaded = nullptr;
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t bytes = 0;
};

/// What `rank` sends in an exchange, each byte once, in order.
std::vector<Chunk> cut_into_chunks(const Exchange& exchange, int rank, std::size_t chunk_bytes) {
  std::vector<std::pair<std::size_t, std::size_t>> ranges;
  for (const Copy& copy : exchange.copies) {
    if (copy.from == rank) ranges.emplace_back(copy.source, copy.source + copy.bytes);
  }
  std::ranges::sort(ranges);
  std::vector<Chunk> chunks;
  std::size_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (chunks.empty() || begin > covered) chunks.push_back({covered = begin});
    while (covered < end) {
      if (chunks.back().bytes == chunk_bytes) chunks.push_back({covered});
      const std::size_t more = std::min(end - covered, chunk_bytes - chunks.back().bytes);
      chunks.back().bytes += more;
      covered += more;
    }
  }
  return chunks;
}

class StagedTransport final : public Transport {
 public:
  StagedTransport(Team& team, std::size_t chunk_bytes)
      : Transport(team.size()), team_(team), chunk_bytes_(chunk_bytes), ranks_(team.size()) {}

  void begin(int rank, std::byte* memory, std::span<const Exchange> exchanges,
             Cargo cargo) override {
    Rank& self = ranks_[rank];
    Device& device = team_.device(rank);
    if (!self.scratch) {
      for (auto* event : {&self.scratch, &self.finished.front(), &self.finished.back()}) {
        *event = device.make_event();
      }
    }
    // Past this point no other thread looks at the last round's chunks.
    team_.meet(rank);
    ++self.round;
    self.memory = memory;
    self.exchanges = exchanges;
    self.cargo = cargo;
    const std::size_t staged_bytes = lay_out_chunks(rank);

    // The pool may be refilled once every rank has finished downloading from it.
    const bool must_grow = self.pool.size() < staged_bytes;
    for (const Rank& other : ranks_) {
      const Event& finished = *other.finished[(self.round - 1) % 2];
      if (must_grow) finished.wait();
      device.wait(Lane::outgoing, finished);
    }
    if (must_grow) {
      self.pool = {};
      self.pool = device.allocate_pinned(staged_bytes + staged_bytes / 4);
    }
    order(rank, Lane::compute, Lane::incoming);
  }

  void send(int rank, int exchange) override {
    Rank& self = ranks_[rank];
    Device& device = team_.device(rank);
    if (!self.chunks[exchange].empty()) order(rank, Lane::compute, Lane::outgoing);
    for (Chunk& chunk : self.chunks[exchange]) {
      device.copy(self.pool.data() + chunk.staged, self.memory + chunk.source, chunk.bytes,
                  Lane::outgoing);
      if (self.events_used == self.events.size()) self.events.push_back(device.make_event());
      Event& uploaded = *self.events[self.events_used++];
      device.record(uploaded, Lane::outgoing);
      chunk.uploaded = &uploaded;
    }
    self.mark_of_exchange[exchange] = team_.pass_mark(rank);
  }

  void receive(int rank, int exchange) override {
    Device& device = team_.device(rank);
    std::vector<Download> downloads = list_downloads(rank, exchange);
    if (downloads.empty()) return;
    // Taking the senders' chunks in turn lets all of their uploads stay ahead of us.
    std::ranges::stable_sort(downloads, {}, &Download::turn);
    const Event* awaited = nullptr;
    for (const Download& download : downloads) {
      if (download.uploaded != awaited) device.wait(Lane::incoming, *(awaited = download.uploaded));
      device.copy(download.to, download.from, download.bytes, Lane::incoming);
    }
    order(rank, Lane::incoming, Lane::compute);
  }

  void end(int rank) override {
    Rank& self = ranks_[rank];
    order(rank, Lane::outgoing, Lane::compute);
    team_.device(rank).record(*self.finished[self.round % 2], Lane::incoming);
  }

 private:
  struct Rank {
    std::byte* memory = nullptr;
    std::span<const Exchange> exchanges;
    Cargo cargo = Cargo::tiles;
    std::size_t round = 0;
    Buffer pool;
    std::vector<std::vector<Chunk>> chunks;  ///< [exchange]
    std::vector<std::unique_ptr<Event>> events;
    std::size_t events_used = 0;
    std::unique_ptr<Event> scratch;
    /// By the round's parity, so that one is never recorded anew while a peer has yet to use it.
    std::array<std::unique_ptr<Event>, 2> finished;
    std::vector<std::int64_t> mark_of_exchange;
  };

  void order(int rank, Lane earlier, Lane later) {
    team_.device(rank).record(*ranks_[rank].scratch, earlier);
    team_.device(rank).wait(later, *ranks_[rank].scratch);
  }

  std::size_t lay_out_chunks(int rank) {
    Rank& self = ranks_[rank];
    self.chunks.clear();
    self.events_used = 0;
    self.mark_of_exchange.resize(self.exchanges.size());
    std::size_t staged = 0;
    for (const Exchange& exchange : self.exchanges) {
      self.chunks.push_back(cut_into_chunks(exchange, rank, chunk_bytes_));
      for (Chunk& chunk : self.chunks.back())
        chunk.staged = std::exchange(staged, staged + chunk.bytes);
    }
    return staged;
  }

  std::vector<Download> list_downloads(int rank, int exchange) {
    const Rank& self = ranks_[rank];
    std::vector<Download> downloads;
    int awaited = -1;
    for (const Copy& copy : self.exchanges[exchange].copies) {
      if (copy.to != rank) continue;
      // Waiting for an event that is not yet recorded would not wait at all.
      if (copy.from != awaited)
        team_.await_marks(awaited = copy.from, self.mark_of_exchange[exchange]);
      const Rank& sender = ranks_[copy.from];
      const std::vector<Chunk>& chunks = sender.chunks[exchange];
      auto chunk = std::ranges::upper_bound(chunks, copy.source, {}, &Chunk::source) - 1;
      for (std::size_t done = 0; done < copy.bytes; ++chunk) {
        const std::size_t offset = copy.source + done - chunk->source;
        const std::size_t bytes = std::min(copy.bytes - done, chunk->bytes - offset);
        downloads.push_back({chunk - chunks.begin(), chunk->uploaded,
                             self.memory + copy.destination + done,
                             sender.pool.data() + chunk->staged + offset, bytes});
        count(self.cargo, copy.from, rank, bytes);
        done += bytes;
      }
    }
    return downloads;
  }

  Team& team_;
  std::size_t chunk_bytes_;
  std::vector<Rank> ranks_;
};

}  // namespace

std::unique_ptr<Transport> make_staged_transport(Team& team, std::size_t chunk_bytes) {
  return std::make_unique<StagedTransport>(team, chunk_bytes);
}

}  // namespace sparsp
