#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "transfer/team.hpp"

namespace sparsp {

/// Offsets count from the memory that each rank gave to Transport::begin().
struct Copy {
  int from = 0;
  int to = 0;
  std::size_t source = 0;
  std::size_t destination = 0;
  std::size_t bytes = 0;
};

/// Copies that start together. Every rank knows all of them.
struct Exchange {
  std::vector<Copy> copies;

  /// Lengthens the latest copy instead, where this one continues it.
  void add(const Copy& copy) {
    Copy* last = copies.empty() ? nullptr : &copies.back();
    if (last != nullptr && last->from == copy.from && last->to == copy.to &&
        last->source + last->bytes == copy.source &&
        last->destination + last->bytes == copy.destination) {
      last->bytes += copy.bytes;
    } else if (copy.bytes > 0) {
      copies.push_back(copy);
    }
  }
};

[[nodiscard]] std::uint64_t bytes_in(std::span<const Exchange> exchanges);

enum class Channel : std::uint8_t {
  tiles,     ///< Q, K, V and O, or the layer's input.
  mask_data  ///< What the ranks share to choose a mask.
};

/// The only way from one rank's memory to another's.
///
/// Work goes in rounds. Every rank, on its own thread, calls begin() for each kind of channel, then
/// send() once for each exchange in the same order, then end(). The calls queue work and return.
/// Destinations are written at any time after send(), so they must be free by then.
class Transport : public Supervised {
 public:
  explicit Transport(Team& team);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport();

  /// `exchanges` must outlive the round.
  void begin(int rank, std::byte* memory, std::span<const Exchange> exchanges, Channel channel);
  /// Replaces the round's exchanges by as many, of which those that were sent are the same.
  void amend(int rank, Channel channel, std::span<const Exchange> exchanges);
  /// Starts the exchange once `lane` has done what is queued so far.
  void send(int rank, Channel channel, int exchange, Lane lane = Lane::compute);
  /// What is queued on `lane` from now on sees the data of this exchange and the earlier ones.
  void receive(int rank, Channel channel, int exchange, Lane lane = Lane::compute);
  /// What is queued on the compute lane from now on may overwrite what was sent.
  void end(int rank);

  /// From now on tiles stay where they are, and results are wrong: a benchmark's floor.
  void withhold_tiles() { moves_tiles_ = false; }

  /// Counted copy by copy as they are issued. Read it while no round runs.
  [[nodiscard]] std::uint64_t bytes_moved(Channel channel, int from, int to) const {
    return ranks_[to].received[static_cast<std::size_t>(channel)][from];
  }

  [[nodiscard]] std::string describe_stall() const override { return {}; }
  void abort() noexcept override {}

 protected:
  /// Queues the rank's part. All that arrives must do so in the order of its incoming lane.
  /// What it sends is ready once `lane` has done what is queued so far.
  /// Returns an event behind all that has arrived, or null if this exchange adds nothing to wait
  /// for.
  virtual const Event* start(int rank, const Exchange& exchange, Lane lane) = 0;
  /// Holds the compute lane until all that the rank has sent is out of its memory.
  virtual void release_sources(int rank) = 0;

  [[nodiscard]] Team& team() const { return team_; }
  /// These two describe the channel that is being sent.
  [[nodiscard]] std::byte* memory(int rank) const { return round_of(rank).memory; }
  [[nodiscard]] std::size_t round_bytes(int rank) const { return round_of(rank).bytes; }
  /// For start() to say what it has queued. Only the thread of `rank` may call these.
  void count_sent(int rank, std::size_t bytes) { ranks_[rank].sending += bytes; }
  void count_received(int rank, int from, std::size_t bytes) {
    ranks_[rank].receiving[from] += bytes;
  }
  /// Tells the tracer that the exchange's first data is about to come in. Later calls do nothing.
  void begin_receiving(int rank);
  /// "rank 2 (cuda:1 ...)", for messages.
  [[nodiscard]] std::string describe(int rank) const;

 private:
  struct Round {
    std::byte* memory = nullptr;
    std::span<const Exchange> exchanges;
    std::size_t bytes = 0;              ///< Of all ranks' copies.
    std::vector<const Event*> arrived;  ///< [exchange]
  };

  struct Rank {
    std::array<Round, 2> rounds;  ///< [channel]
    Channel channel = Channel::tiles;
    const Event* latest = nullptr;
    bool is_receiving = false;
    std::uint64_t sending = 0;
    std::vector<std::uint64_t> receiving;                ///< [from]
    std::array<std::vector<std::uint64_t>, 2> received;  ///< [channel][from]
  };

  [[nodiscard]] const Round& round_of(int rank) const {
    return ranks_[rank].rounds[static_cast<std::size_t>(ranks_[rank].channel)];
  }
  void trace(int rank, Tracer& tracer) const;

  Team& team_;
  std::vector<Rank> ranks_;
  bool moves_tiles_ = true;
};

}  // namespace sparsp
