#pragma once

#include <functional>

#include "bench/benchmarks.hpp"
#include "device/open_devices.hpp"

namespace sparsp {

/// One attention layer to measure.
struct BenchLayer {
  std::string name;
  std::shared_ptr<const BlockMask> mask;
  AttentionShape shape;
  std::vector<int> block_lengths;

  [[nodiscard]] double kept_flops() const;
  [[nodiscard]] std::string describe() const;
};

/// The setup's file, or its density, or else one random mask for each of `usual_densities`.
[[nodiscard]] std::vector<BenchLayer> bench_layers(const BenchSetup& setup, DType type,
                                                   const std::vector<double>& usual_densities);

/// Names the ranks, and says when they are slices of one card.
[[nodiscard]] std::string describe_ranks(const OpenDevices& devices);

/// Normal values. Constant data would draw less power, and flatter every figure.
void fill_randomly(Device& device, const Matrix& contiguous, float deviation = 1);

/// The median time of `run`, which must wait for its work, after one run to warm up.
[[nodiscard]] double median_seconds(const std::function<void()>& run);

}  // namespace sparsp
