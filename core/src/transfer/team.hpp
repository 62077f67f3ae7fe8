#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "device/device.hpp"

namespace sparsp {

/// What a team asks of its transports once a rank has failed.
class Supervised {
 public:
  /// Which transfer holds up the others, and what the user can do. Empty if none does.
  [[nodiscard]] virtual std::string describe_stall() const = 0;
  /// Ends work on the devices that would otherwise wait for ever.
  virtual void abort() noexcept = 0;

 protected:
  ~Supervised() = default;
};

/// Ranks that work together, one thread each. When one fails, every wait of the others ends.
class Team {
 public:
  /// A rank without a device belongs to another process. Messages number ranks from `first_rank`.
  explicit Team(std::vector<Device*> devices, int first_rank = 0);

  [[nodiscard]] int size() const { return static_cast<int>(devices_.size()); }
  [[nodiscard]] int first_rank() const { return first_rank_; }
  [[nodiscard]] const std::vector<int>& local_ranks() const { return local_ranks_; }
  /// Whether this rank does what each process does once.
  [[nodiscard]] bool leads(int rank) const { return rank == local_ranks_[0]; }
  [[nodiscard]] Device& device(int rank) const { return *devices_[rank]; }

  void supervise(Supervised& transport) { supervised_.push_back(&transport); }
  void forget(Supervised& transport) { std::erase(supervised_, &transport); }

  /// Runs `work(rank)` on every local rank, and rethrows the first failure. Memory that the devices
  /// used may be freed afterwards. A team that has failed cannot run again.
  void run(const std::function<void(int rank)>& work);
  /// The same, but without waiting for the devices to finish.
  void queue(const std::function<void(int rank)>& work);

  /// Waits until every local rank has called this as often, or the device's timeout has passed.
  void barrier(int rank);

  /// Calls `make` on the leading rank alone, and returns its result on every local rank.
  template <typename Value>
  std::shared_ptr<const Value> share(int rank,
                                     const std::function<std::shared_ptr<const Value>()>& make) {
    // Two slots: the leader may fill the next one before the others have read this one.
    std::shared_ptr<const void>& slot = shared_[shares_[rank]++ % 2];
    if (leads(rank)) slot = make();
    barrier(rank);
    return std::static_pointer_cast<const Value>(slot);
  }

 private:
  void run_rank(int rank, const std::function<void(int rank)>& work);
  void fail(std::exception_ptr failure);
  void check_failed() const;
  [[noreturn]] void wind_up();

  std::vector<Device*> devices_;
  int first_rank_;
  std::vector<int> local_ranks_;
  std::vector<Supervised*> supervised_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::atomic<std::int64_t>> barriers_;
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;
  std::vector<std::int64_t> shares_;
  std::array<std::shared_ptr<const void>, 2> shared_;
};

}  // namespace sparsp
