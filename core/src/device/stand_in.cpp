#include "device/stand_in.hpp"

namespace sparsp {
namespace {

struct ReachedEvent final : Event {
  [[nodiscard]] bool wait_for(double /*seconds*/) const override { return true; }
  [[nodiscard]] double seconds_since(const Event& /*earlier*/) const override { return 0; }
};

class CountingKernels final : public kernels::Kernels {
 public:
  explicit CountingKernels(double& flops) : flops_(flops) {}

  void matmul(const kernels::Matmul& args) override {
    count(args.output.rows * args.repeats, args.weight);
  }
  void convolve(const kernels::Convolution& args) override { count(args.output.rows, args.weight); }
  void to_rgb(const Matrix& /*input*/, std::uint8_t* /*rgb*/) override {}
  void normalize(const kernels::Normalize& /*args*/) override {}
  void elementwise(const kernels::Elementwise& /*args*/) override {}
  void softmax(const kernels::Softmax& /*args*/) override {}
  void flag_non_finite(const kernels::FlagNonFinite& /*args*/) override {}
  void unpack(const kernels::Unpack& /*args*/) override {}
  void merge_delta(const kernels::MergeDelta& /*args*/) override {}
  void resample(const kernels::Resample& /*args*/) override {}
  void measure_groups(const kernels::MeasureGroups& /*args*/) override {}
  void pack_tiles(const kernels::PackTiles& /*args*/) override {}
  void convert_tiles(const kernels::ConvertTiles& /*args*/) override {}
  void attend(const kernels::SparseAttention& /*args*/) override {}
  void merge_tiles(const kernels::MergeTiles& /*args*/) override {}
  void average_rows(const kernels::AverageRows& /*args*/) override {}
  void probe_keys(const kernels::ProbeKeys& /*args*/) override {}
  void calibrate_levels(const kernels::CalibrateLevels& /*args*/) override {}
  void select_blocks(const kernels::SelectBlocks& /*args*/) override {}

 private:
  void count(std::int64_t rows, const Matrix& weight) {
    flops_ += 2 * static_cast<double>(rows) * static_cast<double>(weight.rows * weight.columns);
  }

  double& flops_;
};

}  // namespace

StandIn::StandIn(DeviceInfo info)
    : Device(std::move(info)), kernels_(std::make_unique<CountingKernels>(flops_)) {}

std::unique_ptr<Event> StandIn::make_event(Timing /*timing*/) {
  return std::make_unique<ReachedEvent>();
}

// Any address but null will do, since nothing follows it.
Buffer StandIn::allocate_uncounted(std::size_t bytes) {
  return {this, bytes, [](void*) {}};
}

// The host writes small tables here. Pages that it does not touch cost nothing.
Buffer StandIn::allocate_pinned_uncounted(std::size_t bytes) {
  return {::operator new(bytes), bytes, [](void* data) { ::operator delete(data); }};
}

}  // namespace sparsp
