#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Takes the place of a device in a dry_run. It counts memory as that device would, and holds and
/// computes nothing.
class MetaDevice final : public Device {
 public:
  explicit MetaDevice(DeviceInfo info);

  /// Of all products and convolutions so far.
  [[nodiscard]] double flops() const { return flops_; }

  void feed(const std::function<void()>& /*work*/) override {}
  std::size_t free_bytes() override { return info().memory_bytes - info().context_bytes; }
  void make_current() override {}
  void clear(void* /*data*/, std::size_t /*bytes*/) override {}
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, Lane /*lane*/) override {}
  bool open_peer(const Device& /*other*/) override { return false; }
  [[nodiscard]] void* stream_of(Lane /*lane*/) const override { return nullptr; }
  std::unique_ptr<Event> make_event(Timing timing) override;
  void record(Event& /*event*/, Lane /*lane*/) override {}
  void wait(Lane /*lane*/, const Event& /*event*/) override {}
  void drain() noexcept override {}

 private:
  kernels::Kernels& untraced_kernels(Lane /*lane*/) override { return *kernels_; }
  Buffer allocate_uncounted(std::size_t bytes) override;
  Buffer allocate_pinned_uncounted(std::size_t bytes) override;

  double flops_ = 0;
  std::unique_ptr<kernels::Kernels> kernels_;
};

}  // namespace sparsp
