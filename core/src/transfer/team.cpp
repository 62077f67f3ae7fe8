#include "transfer/team.hpp"

#include <thread>

namespace sparsp {

Team::Team(std::vector<Device*> devices)
    : devices_(std::move(devices)),
      meetings_(devices_.size()),
      marks_(devices_.size()),
      shares_(devices_.size()) {}

void Team::fail(std::exception_ptr failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  changed_.notify_all();
}

void Team::run(const std::function<void(int rank)>& work) {
  const auto guarded = [this](const auto& action) {
    try {
      action();
    } catch (...) {
      fail(std::current_exception());
    }
  };
  const auto run_rank = [&](int rank) {
    guarded([&] {
      device(rank).make_current();
      work(rank);
    });
    // Lanes only ever wait for events that were already recorded, so they always drain.
    guarded([&] { device(rank).synchronize(); });
  };
  {
    std::vector<std::jthread> threads;
    guarded([&] {
      for (int rank = 0; rank < size(); ++rank) threads.emplace_back(run_rank, rank);
    });
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Team::await(int other, const std::vector<std::int64_t>& counters, std::int64_t count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || counters[other] >= count; });
  if (failure_) throw std::runtime_error("another rank failed");
}

void Team::meet(int rank) {
  std::unique_lock lock(mutex_);
  const std::int64_t meeting = ++meetings_[rank];
  lock.unlock();
  changed_.notify_all();
  for (int other = 0; other < size(); ++other) await(other, meetings_, meeting);
}

std::int64_t Team::pass_mark(int rank) {
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
  return ++marks_[rank];
}

void Team::await_marks(int other, std::int64_t marks) { await(other, marks_, marks); }

}  // namespace sparsp
