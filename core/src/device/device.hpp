#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

namespace sparsp {

using kernels::DType;
using kernels::Matrix;

/// A device's queues. Each runs its work in order, and at the same time as the others.
enum class Lane : std::uint8_t { compute, outgoing, incoming };

/// A point in a lane. One that was never recorded counts as reached.
class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  virtual ~Event() = default;

  /// Blocks the calling thread.
  virtual void wait() const = 0;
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

struct MemoryUse {
  std::atomic<std::size_t> now{0};
  std::atomic<std::size_t> peak{0};
};

struct DeviceInfo {
  std::string name;
  /// The CUDA index, or -1 for the CPU. Devices on one card share one copy of the weights.
  int card = -1;
  /// Multiprocessors or threads; with `flops`, what the planner weighs ranks by.
  int processors = 1;
  double flops = 0;                  ///< An estimate of the sustained rate in bf16.
  double link_bytes_per_second = 0;  ///< An estimate, each way.
};

/// What one rank runs on: a GPU, a slice of one, or a group of CPU threads.
/// One thread uses a device at a time, and calls make_current() first.
class Device {
 public:
  explicit Device(DeviceInfo info) : info_(std::move(info)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] bool is_cpu() const { return info_.card < 0; }

  virtual void make_current() = 0;
  /// These queue on the compute lane.
  [[nodiscard]] virtual kernels::Kernels& kernels() = 0;
  virtual void clear(void* data, std::size_t bytes) = 0;

  /// Either side may be this device's memory or the host's. Host memory that is not pinned must
  /// only be used on the compute lane, and is done with when the call returns.
  virtual void copy(void* to, const void* from, std::size_t bytes, Lane lane) = 0;
  [[nodiscard]] virtual std::unique_ptr<Event> make_event() = 0;
  virtual void record(Event& event, Lane lane) = 0;
  /// Holds `lane` until the event's latest record, by any device of this kind, is reached.
  virtual void wait(Lane lane, const Event& event) = 0;
  /// Blocks until every lane is idle.
  virtual void synchronize() = 0;

  [[nodiscard]] Buffer allocate(std::size_t bytes);
  /// Host memory that every device can copy to and from without blocking.
  [[nodiscard]] virtual Buffer allocate_pinned(std::size_t bytes) = 0;
  [[nodiscard]] Tensor tensor(DType type, std::int64_t rows, std::int64_t columns);
  [[nodiscard]] Tensor zeros(DType type, std::int64_t rows, std::int64_t columns);

  /// A new tensor that holds `values`, rounded to `type`.
  [[nodiscard]] Tensor upload(std::span<const float> values, std::int64_t columns, DType type);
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
  [[nodiscard]] virtual Buffer allocate_uncounted(std::size_t bytes) = 0;

 private:
  DeviceInfo info_;
  std::shared_ptr<MemoryUse> memory_use_ = std::make_shared<MemoryUse>();
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace sparsp
