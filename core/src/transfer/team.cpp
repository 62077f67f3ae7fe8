#include "transfer/team.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "support/numbers.hpp"

namespace sparsp {

Team::Team(std::vector<Device*> devices, int first_rank)
    : devices_(std::move(devices)),
      first_rank_(first_rank),
      barriers_(devices_.size()),
      shares_(devices_.size()) {
  for (int rank = 0; rank < size(); ++rank) {
    if (devices_[rank] != nullptr) local_ranks_.push_back(rank);
  }
}

void Team::fail(std::exception_ptr failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  has_failed_ = true;
  changed_.notify_all();
}

void Team::check_failed() const {
  if (has_failed_) throw std::runtime_error("another rank failed");
}

void Team::run_rank(int rank, const std::function<void(int rank)>& work) {
  std::function<void()>& check = device(rank).timeout().check;
  const std::function<void()> outer_check = check;
  check = [&] {
    check_failed();
    if (outer_check) outer_check();
  };
  try {
    device(rank).make_current();
    work(rank);
  } catch (...) {
    fail(std::current_exception());
  }
  check = outer_check;
}

void Team::run(const std::function<void(int rank)>& work) {
  queue([&](int rank) {
    work(rank);
    device(rank).synchronize();
  });
}

void Team::queue(const std::function<void(int rank)>& work) {
  {
    std::vector<std::jthread> threads;
    try {
      for (const int rank : local_ranks_) threads.emplace_back([&, rank] { run_rank(rank, work); });
    } catch (const std::system_error&) {
      fail(std::make_exception_ptr(std::runtime_error(
          "cannot start a thread: the computer is out of memory, or at its limit of threads")));
    } catch (...) {
      fail(std::current_exception());
    }
  }
  if (failure_) wind_up();
}

void Team::wind_up() {
  try {
    std::rethrow_exception(failure_);
  } catch (const Stalled& stall) {
    std::string message = stall.what();
    for (const Supervised* transport : supervised_) {
      if (const std::string cause = transport->describe_stall(); !cause.empty())
        message += ": " + cause;
    }
    failure_ = std::make_exception_ptr(Stalled(message));
  } catch (...) {  // NOLINT(bugprone-empty-catch): thrown again below
  }
  for (Supervised* transport : supervised_) transport->abort();
  for (const int rank : local_ranks_) device(rank).drain();
  std::rethrow_exception(failure_);
}

void Team::barrier(int rank) {
  constexpr double kSpinSeconds = 50e-6;  // about what it takes to wake a thread
  const std::int64_t meeting = ++barriers_[rank];
  const auto late = [&] {
    return std::ranges::find_if(local_ranks_,
                                [&](int other) { return barriers_[other] < meeting; });
  };
  const auto is_over = [&] { return has_failed_ || late() == local_ranks_.end(); };
  if (is_over()) {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }
  for (const Stopwatch spun; !is_over() && spun.seconds() < kSpinSeconds;)
    std::this_thread::yield();
  const double seconds = device(rank).timeout().seconds;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), is_over);
  check_failed();
  if (const auto other = late(); other != local_ranks_.end()) {
    throw Stalled(fmt::format("rank {} waited {:g} s for rank {}", first_rank_ + rank, seconds,
                              first_rank_ + *other));
  }
}

}  // namespace sparsp
