#pragma once

#include <functional>

#include "bench/benchmarks.hpp"
#include "device/device.hpp"

namespace sparsp {

/// One attention layer to measure.
struct BenchLayer {
  std::string name;
  std::shared_ptr<const BlockMask> mask;
  AttentionShape shape;
  std::vector<int> block_lengths;

  [[nodiscard]] double kept_flops() const;
};

/// The setup's file, or its density, or else one random mask for each of `usual_densities`.
[[nodiscard]] std::vector<BenchLayer> bench_layers(const BenchSetup& setup, DType type,
                                                   const std::vector<double>& usual_densities);

/// Normal values. Constant data would draw less power, and flatter every figure.
void fill_randomly(Device& device, const Matrix& contiguous, float deviation = 1);

/// The median time of `run`, which must wait for its work, after one run to warm up.
[[nodiscard]] double median_seconds(const std::function<void()>& run);

}  // namespace sparsp
