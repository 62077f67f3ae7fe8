#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"
#include "sparsp/telemetry.hpp"

namespace sparsp {

using kernels::DType;
using kernels::Matrix;

class Tracer;

constexpr std::array kLanes{Lane::compute, Lane::second_compute, Lane::outgoing, Lane::incoming};

/// A wait ran past its deadline.
class Stalled : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// How long the host waits for a device.
struct Timeout {
  double seconds = 0;
  /// If set, is called every few milliseconds of a wait, and throws to end it.
  std::function<void()> check;
};

struct Move {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
};

enum class Timing : std::uint8_t { off, on };

/// A point in a lane. One that was never recorded counts as reached.
class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  virtual ~Event() = default;

  /// Blocks the calling thread for at most `seconds`, and returns whether the point is reached.
  [[nodiscard]] virtual bool wait_for(double seconds) const = 0;
  [[nodiscard]] bool is_reached() const { return wait_for(0); }
  /// Both must be timed events of one device, and reached.
  [[nodiscard]] virtual double seconds_since(const Event& earlier) const = 0;
};

/// Owned memory of a device, or pinned memory of the host.
class Buffer {
 public:
  Buffer() = default;
  Buffer(void* data, std::size_t size, std::function<void(void*)> release)
      : data_(data, std::move(release)), size_(size) {}

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }

  template <typename Value>
  [[nodiscard]] Value* as() const {
    return static_cast<Value*>(data_.get());
  }

 private:
  std::unique_ptr<void, std::function<void(void*)>> data_;
  std::size_t size_ = 0;
};

/// A matrix that owns its memory.
struct Tensor : Matrix {
  Buffer storage;
};

struct ByteCount {
  std::atomic<std::size_t> now{0};
  std::atomic<std::size_t> peak{0};

  void restart_peak() { peak = now.load(); }
};

struct MemoryUse : ByteCount {
  ByteCount pinned;
  std::atomic<std::size_t> allocations{0};  ///< Pinned ones too.
};

struct DeviceInfo {
  std::string name;
  /// Its card's number, or -1 for the CPU. Devices on one card share one copy of the weights.
  int card = -1;
  /// Multiprocessors or threads; with `flops`, what the planner weighs ranks by.
  int processors = 1;
  double flops = 0;                  ///< An estimate of the sustained rate in bf16.
  double link_bytes_per_second = 0;  ///< An estimate, each way.
  std::string pci_address;
  double int8_speedup = 1;  ///< Over `flops`, likewise an estimate.
  /// An estimate of what the driver holds on the card for a process.
  std::size_t context_bytes = 0;
  int cuda_index = card;  ///< Or -1. It differs from `card` only on a pretended one.
  bool drives_display = false;
  std::size_t memory_bytes = SIZE_MAX;  ///< Only a card that is imagined says.
};

/// What one rank runs on: a GPU, a slice of one, or a group of CPU threads.
/// One thread uses a device at a time, and calls make_current() first.
class Device {
 public:
  explicit Device(DeviceInfo info);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device();

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] bool is_cpu() const { return info_.cuda_index < 0; }

  /// Runs host work whose only use is to fill this device. One that holds nothing skips it.
  virtual void feed(const std::function<void()>& work) { work(); }
  /// What the card, or the computer, can still give.
  [[nodiscard]] virtual std::size_t free_bytes() = 0;

  virtual void make_current() = 0;
  /// `lane` is one of the two that compute.
  [[nodiscard]] kernels::Kernels& kernels(Lane lane = Lane::compute);
  /// Queues on the compute lane.
  virtual void clear(void* data, std::size_t bytes) = 0;

  /// Either side may be this device's memory or the host's. Host memory that is not pinned must
  /// only be used on the compute lane, and is done with when the call returns.
  virtual void copy(void* to, const void* from, std::size_t bytes, Lane lane) = 0;
  /// Copies that may run in any order, between this device and pinned or a peer's memory.
  virtual void copy_all(std::span<const Move> moves, Lane lane);
  /// Tries to let copies read the memory of `other`. For transports alone.
  [[nodiscard]] virtual bool open_peer(const Device& other) = 0;
  virtual void close_peer(const Device& /*other*/) {}
  /// From now on, copy_all() copies one by one. False if it did already.
  virtual bool stop_batching_copies() { return false; }
  /// For a pretended link: holds the lane until a copy of that duration in the direction of `link`
  /// would be over, had it waited for the earlier ones.
  virtual void pace(Lane /*lane*/, Lane /*link*/, double /*seconds*/) {}
  /// The lane's CUDA stream, for libraries that queue work themselves. Null on the CPU.
  [[nodiscard]] virtual void* stream_of(Lane lane) const = 0;
  /// These hold the compute lane behind what a caller's CUDA stream has queued, and the reverse.
  virtual void follow_stream(void* /*stream*/) {}
  virtual void lead_stream(void* /*stream*/) {}

  [[nodiscard]] virtual std::unique_ptr<Event> make_event(Timing timing) = 0;
  [[nodiscard]] std::unique_ptr<Event> make_event() { return make_event(Timing::off); }
  virtual void record(Event& event, Lane lane) = 0;
  /// Holds `lane` until the event's latest record, by any device of this kind, is reached.
  virtual void wait(Lane lane, const Event& event) = 0;
  /// Holds `later` until `earlier` has done what is queued so far.
  void order(Lane earlier, Lane later);

  /// These block the calling thread, and throw Stalled once the device's timeout has passed.
  void await(const Event& event) const;
  void synchronize();
  /// After a failure: makes it safe to free what the lanes were using.
  virtual void drain() noexcept = 0;
  [[nodiscard]] Timeout& timeout() { return timeout_; }

  /// Null unless the device's work is being traced.
  [[nodiscard]] Tracer* tracer() const { return tracer_; }
  void set_tracer(Tracer* tracer) { tracer_ = tracer; }

  [[nodiscard]] Buffer allocate(std::size_t bytes);
  /// Host memory near this device, that every device can copy to and from without blocking.
  [[nodiscard]] Buffer allocate_pinned(std::size_t bytes);
  [[nodiscard]] Tensor tensor(DType type, std::int64_t rows, std::int64_t columns);
  [[nodiscard]] Tensor zeros(DType type, std::int64_t rows, std::int64_t columns);

  /// A view of `buffer`, which grows if it must, and then loses its contents.
  [[nodiscard]] Matrix fit(Buffer& buffer, DType type, std::int64_t rows, std::int64_t columns);
  /// A new tensor that holds `values`, rounded to `type`.
  [[nodiscard]] Tensor upload(std::span<const float> values, std::int64_t columns, DType type);
  /// The same for values that `fill` writes over zeros.
  [[nodiscard]] Tensor made(DType type, std::int64_t rows, std::int64_t columns,
                            const std::function<void(std::span<float>)>& fill);
  void write(std::span<const float> values, const Matrix& contiguous);
  /// The values of a contiguous matrix, once the compute lane has produced them.
  [[nodiscard]] std::vector<float> download(const Matrix& matrix);

  template <typename Container>
  [[nodiscard]] Buffer upload_table(const Container& table) {
    Buffer buffer = allocate(std::span(table).size_bytes());
    copy(buffer.data(), table.data(), buffer.size(), Lane::compute);
    return buffer;
  }

  [[nodiscard]] MemoryUse& memory_use() const { return *memory_use_; }
  /// Counts this device's allocations with those of `other`, which lies on the same card.
  void count_memory_with(const Device& other) { memory_use_ = other.memory_use_; }

 protected:
  friend class Tracer;

  /// Throws kernels::NoRoom.
  [[noreturn]] void refuse_memory(std::size_t bytes) const;
  [[nodiscard]] virtual kernels::Kernels& untraced_kernels(Lane lane) = 0;
  [[nodiscard]] virtual Buffer allocate_uncounted(std::size_t bytes) = 0;
  [[nodiscard]] virtual Buffer allocate_pinned_uncounted(std::size_t bytes) = 0;

 private:
  const Event& mark(Lane lane);

  DeviceInfo info_;
  Timeout timeout_;
  Tracer* tracer_ = nullptr;
  std::array<std::unique_ptr<Event>, kLanes.size()> marks_;
  std::shared_ptr<MemoryUse> memory_use_ = std::make_shared<MemoryUse>();
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace sparsp
