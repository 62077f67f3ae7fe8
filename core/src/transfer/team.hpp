#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "device/device.hpp"

namespace sparsp {

/// Ranks that work together, one thread each. When one fails, every wait of the others ends.
class Team {
 public:
  explicit Team(std::vector<Device*> devices);

  [[nodiscard]] int size() const { return static_cast<int>(devices_.size()); }
  [[nodiscard]] Device& device(int rank) const { return *devices_[rank]; }

  /// Runs `work(rank)` on every rank, and rethrows the first failure. Every device is idle
  /// afterwards, so its memory may be freed. A team that has failed cannot run again.
  void run(const std::function<void(int rank)>& work);

  /// Waits until every rank has called this as often.
  void meet(int rank);

  /// Tells the others that `rank` has passed one more mark, and returns how many that makes.
  std::int64_t pass_mark(int rank);
  /// Waits until `other` has passed `marks` marks.
  void await_marks(int other, std::int64_t marks);

  /// Calls `make` on rank 0 alone, and returns its result on every rank.
  template <typename Value>
  std::shared_ptr<const Value> share(int rank,
                                     const std::function<std::shared_ptr<const Value>()>& make) {
    // Two slots: rank 0 may fill the next one before the others have read this one.
    std::shared_ptr<const void>& slot = shared_[shares_[rank]++ % 2];
    if (rank == 0) slot = make();
    meet(rank);
    return std::static_pointer_cast<const Value>(slot);
  }

 private:
  void await(int other, const std::vector<std::int64_t>& counters, std::int64_t count);
  void fail(std::exception_ptr failure);

  std::vector<Device*> devices_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::int64_t> meetings_;
  std::vector<std::int64_t> marks_;
  std::exception_ptr failure_;
  std::vector<std::int64_t> shares_;
  std::array<std::shared_ptr<const void>, 2> shared_;
};

}  // namespace sparsp
