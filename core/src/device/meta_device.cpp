#include "device/meta_device.hpp"

namespace sparsp {
namespace {

struct ReachedEvent final : Event {
  [[nodiscard]] bool wait_for(double /*seconds*/) const override { return true; }
  [[nodiscard]] double seconds_since(const Event& /*earlier*/) const override { return 0; }
};

class CountingKernels final : public kernels::Kernels {
 public:
  explicit CountingKernels(double& flops) : flops_(flops) {}

  void launch(const kernels::Op& op) override {
    if (const auto* args = std::get_if<kernels::Matmul>(&op))
      count(args->output.rows * args->repeats, args->weight);
    if (const auto* args = std::get_if<kernels::Convolution>(&op))
      count(args->output.rows, args->weight);
  }

 private:
  void count(std::int64_t rows, const Matrix& weight) {
    flops_ += 2 * static_cast<double>(rows) * static_cast<double>(weight.rows * weight.columns);
  }

  double& flops_;
};

}  // namespace

MetaDevice::MetaDevice(DeviceInfo info)
    : Device(std::move(info)), kernels_(std::make_unique<CountingKernels>(flops_)) {}

std::unique_ptr<Event> MetaDevice::make_event(Timing /*timing*/) {
  return std::make_unique<ReachedEvent>();
}

// Any address but null will do, since nothing follows it.
Buffer MetaDevice::allocate_uncounted(std::size_t bytes) {
  return {this, bytes, [](void*) {}};
}

// The host writes small tables here. Pages that it does not touch cost nothing.
Buffer MetaDevice::allocate_pinned_uncounted(std::size_t bytes) {
  return {::operator new(bytes), bytes, [](void* data) { ::operator delete(data); }};
}

}  // namespace sparsp
