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

namespace sparsp {
namespace {

constexpr double kFlopsPerThread = 5e10;
constexpr double kCopyBytesPerSecond = 4e9;

/// Runs jobs in order on a thread of its own.
class Worker {
 public:
  std::shared_future<void> add(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    jobs_.emplace_back(std::move(job));
    changed_.notify_one();
    return jobs_.back().get_future();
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
  std::deque<std::packaged_task<void()>> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

struct CpuEvent final : Event {
  void wait() const override {
    if (reached.valid()) reached.wait();
  }

  std::shared_future<void> reached;
};

class CpuDevice final : public Device {
 public:
  using Device::Device;

  void make_current() override { omp_set_num_threads(info().processors); }
  kernels::Kernels& kernels() override { return *kernels_; }
  void clear(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Lane lane) override {
    if (bytes > 0) queue(lane, [=] { std::memcpy(to, from, bytes); });
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CpuEvent>(); }

  void record(Event& event, Lane lane) override {
    dynamic_cast<CpuEvent&>(event).reached = queue(lane, [] {});
  }

  void wait(Lane lane, const Event& event) override {
    const auto reached = dynamic_cast<const CpuEvent&>(event).reached;
    if (reached.valid()) queue(lane, [reached] { reached.wait(); });
  }

  void synchronize() override {
    for (Worker& worker : workers_) worker.add([] {}).wait();
  }

  Buffer allocate_pinned(std::size_t bytes) override { return allocate_uncounted(bytes); }

 private:
  Buffer allocate_uncounted(std::size_t bytes) override {
    constexpr std::align_val_t kAlignment{64};
    return {::operator new(bytes, kAlignment), bytes,
            [](void* data) { ::operator delete(data, kAlignment); }};
  }

  std::shared_future<void> queue(Lane lane, const std::function<void()>& job) {
    if (lane != Lane::compute) return workers_[lane == Lane::outgoing ? 0 : 1].add(job);
    job();
    return {};
  }

  std::unique_ptr<kernels::Kernels> kernels_ = kernels::cpu::make_kernels();
  std::array<Worker, 2> workers_;
};

int available_threads() {
  // Read once: make_current() changes what OpenMP reports on the calling thread.
  static const int threads = omp_get_max_threads();
  return threads;
}

}  // namespace

Devices open_cpu(int ranks) {
  const int threads = std::max(1, available_threads() / ranks);
  Devices devices;
  for (int rank = 0; rank < ranks; ++rank) {
    devices.push_back(std::make_unique<CpuDevice>(
        DeviceInfo{fmt::format("cpu ({} thread{})", threads, threads == 1 ? "" : "s"), -1, threads,
                   threads * kFlopsPerThread, kCopyBytesPerSecond}));
  }
  return devices;
}

}  // namespace sparsp
