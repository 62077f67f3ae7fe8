#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "support/table.hpp"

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

enum class Cargo : std::uint8_t {
  tiles,     ///< Q, K, V and O.
  mask_data  ///< What the ranks share to choose a mask.
};

/// The only way from one rank's memory to another's.
///
/// Work goes in rounds. Every rank, on its own thread, calls begin(), then send() and receive()
/// once for each exchange in the same order, then end(). No call waits for a device.
class Transport {
 public:
  explicit Transport(int ranks) : received_{Counts(ranks, ranks), Counts(ranks, ranks)} {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// `exchanges` must outlive the round.
  virtual void begin(int rank, std::byte* memory, std::span<const Exchange> exchanges,
                     Cargo cargo) = 0;
  /// Sends once the compute lane has done what is queued so far.
  virtual void send(int rank, int exchange) = 0;
  /// What is queued on the compute lane from now on sees the exchange's data.
  virtual void receive(int rank, int exchange) = 0;
  /// What is queued on the compute lane from now on may overwrite what was sent.
  virtual void end(int rank) = 0;

  /// Counted copy by copy as they are issued. Read it while no round runs.
  [[nodiscard]] std::uint64_t bytes_moved(Cargo cargo, int from, int to) const {
    return received_[static_cast<std::size_t>(cargo)][to][from];
  }

 protected:
  /// Only the receiving rank's thread may call this.
  void count(Cargo cargo, int from, int to, std::size_t bytes) {
    received_[static_cast<std::size_t>(cargo)][to][from] += bytes;
  }

 private:
  using Counts = Table<std::uint64_t>;
  std::array<Counts, 2> received_;
};

}  // namespace sparsp
