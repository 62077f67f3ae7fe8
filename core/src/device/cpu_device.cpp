#include "device/cpu_device.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <array>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <future>
#include <mutex>
#include <new>
#include <thread>

#include "kernels/cpu/cpu_kernels.hpp"
#include "platform/host_memory.hpp"

namespace sparsp {
namespace {

constexpr double kFlopsPerThread = 5e10;
constexpr double kCopyBytesPerSecond = 4e9;

/// Runs jobs in order on a thread of its own.
class Worker {
 public:
  void add(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    jobs_.emplace_back(std::move(job));
    changed_.notify_one();
  }

 private:
  void run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
      auto job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

using Clock = std::chrono::steady_clock;

struct CpuEvent final : Event {
  [[nodiscard]] bool wait_for(double seconds) const override {
    return !reached.valid() ||
           reached.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(reached.get() -
                                         dynamic_cast<const CpuEvent&>(earlier).reached.get())
        .count();
  }

  std::shared_future<Clock::time_point> reached;
};

/// Both compute lanes are the calling thread, and each copy lane is a worker.
class CpuDevice final : public Device {
 public:
  CpuDevice(DeviceInfo info, std::function<void(Lane, const Move&)> mover)
      : Device(std::move(info)), mover_(std::move(mover)) {}

  std::size_t free_bytes() override { return free_host_bytes(); }
  void make_current() override { omp_set_num_threads(info().processors); }
  void clear(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Lane lane) override {
    if (bytes > 0) queue(lane, [=, this] { mover_(lane, {to, from, bytes}); });
  }

  void pace(Lane lane, Lane /*link*/, double seconds) override {
    queue(lane, [seconds] { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); });
  }

  bool open_peer(const Device& /*other*/) override { return true; }
  [[nodiscard]] void* stream_of(Lane /*lane*/) const override { return nullptr; }

  std::unique_ptr<Event> make_event(Timing /*timing*/) override {
    return std::make_unique<CpuEvent>();
  }

  void record(Event& event, Lane lane) override {
    const auto promise = std::make_shared<std::promise<Clock::time_point>>();
    dynamic_cast<CpuEvent&>(event).reached = promise->get_future();
    queue(lane, [promise] { promise->set_value(Clock::now()); });
  }

  void wait(Lane lane, const Event& event) override {
    const auto& reached = dynamic_cast<const CpuEvent&>(event).reached;
    if (is_computing(lane)) {
      await(event);
    } else if (reached.valid()) {
      queue(lane, [reached] { reached.wait(); });
    }
  }

  // Workers only copy, and wait for events that were already recorded, so they always finish.
  void drain() noexcept override {
    for (const Lane lane : kLanes) {
      CpuEvent idle;
      record(idle, lane);
      idle.reached.wait();
    }
  }

 private:
  static bool is_computing(Lane lane) { return lane != Lane::outgoing && lane != Lane::incoming; }

  kernels::Kernels& untraced_kernels(Lane /*lane*/) override { return *kernels_; }

  Buffer allocate_uncounted(std::size_t bytes) override {
    constexpr std::align_val_t kAlignment{64};
    return {::operator new(bytes, kAlignment), bytes,
            [](void* data) { ::operator delete(data, kAlignment); }};
  }

  Buffer allocate_pinned_uncounted(std::size_t bytes) override { return allocate_uncounted(bytes); }

  void queue(Lane lane, const std::function<void()>& job) {
    is_computing(lane) ? job() : workers_[lane == Lane::outgoing ? 0 : 1].add(job);
  }

  std::function<void(Lane, const Move&)> mover_;
  std::unique_ptr<kernels::Kernels> kernels_ = kernels::cpu::make_kernels();
  std::array<Worker, 2> workers_;
};

std::unique_ptr<Device> open_threads(int threads, double speed,
                                     const std::function<void(Lane, const Move&)>& mover) {
  return std::make_unique<CpuDevice>(
      DeviceInfo{fmt::format("cpu ({} thread{})", threads, threads == 1 ? "" : "s"), -1, threads,
                 speed * threads * kFlopsPerThread, kCopyBytesPerSecond},
      mover);
}

void copy_plainly(Lane /*lane*/, const Move& move) { std::memcpy(move.to, move.from, move.bytes); }

int available_threads() {
  // Read once: make_current() changes what OpenMP reports on the calling thread.
  static const int threads = omp_get_max_threads();
  return threads;
}

}  // namespace

bool has_cores_for(int ranks) { return ranks <= omp_get_num_procs(); }

std::unique_ptr<Device> open_cpu_threads(int threads) {
  return open_threads(threads, 1, copy_plainly);
}

Devices open_cpu(int ranks, const CpuMover& mover) {
  const int threads = std::max(1, available_threads() / ranks);
  Devices devices;
  for (int rank = 0; rank < ranks; ++rank) {
    const auto move = [mover, rank](Lane lane, const Move& one) {
      mover ? mover(rank, lane, one) : copy_plainly(lane, one);
    };
    devices.push_back(
        open_threads(threads, std::min(1.0, 1.0 * omp_get_num_procs() / ranks), move));
  }
  return devices;
}

}  // namespace sparsp
