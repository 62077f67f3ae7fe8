#pragma once

#include <functional>
#include <map>

#include "bench/benchmarks.hpp"
#include "models/architecture.hpp"
#include "runtime/runtime.hpp"
#include "sparsity/token_order.hpp"
#include "weights/weight_loader.hpp"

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
[[nodiscard]] std::vector<BenchLayer> bench_layers(const BenchSetup& setup, Arithmetic arithmetic,
                                                   const std::vector<double>& usual_densities);

/// The benchmarks run in one process.
[[nodiscard]] Runtime open_for_bench(const BenchSetup& setup);
/// NCCL between the same ranks, for comparison. Null unless each has a card of its own.
[[nodiscard]] std::unique_ptr<Fabric> nccl_beside(const Runtime& runtime);

/// Names the ranks, and says when they are slices of one card.
[[nodiscard]] std::string describe_ranks(const Runtime& runtime);

/// Normal values. Constant data would draw less power, and flatter every figure.
void fill_randomly(Device& device, const Matrix& contiguous, float deviation = 1);

/// For the rank's rows, [row][head_size]: waves through the video, so that two tokens' product
/// falls with their distance.
[[nodiscard]] std::vector<float> waves_of(const TokenOrder& order, const std::vector<int>& home,
                                          int rank, int head_size, int seed);

[[nodiscard]] WeightLoader random_loader(Device& device, DType type);

/// A transformer's, once for each card.
struct RandomWeights {
  RandomWeights(const std::vector<Device*>& ranks, const Architecture& model, Arithmetic arithmetic,
                int layers);

  std::map<int, std::unique_ptr<TransformerWeights>> by_card;
  std::vector<const TransformerWeights*> by_rank;
};

[[nodiscard]] double median(std::vector<double> values);
/// The median time of `run`, which must wait for its work, after one run to warm up.
[[nodiscard]] double median_seconds(const std::function<void()>& run, double enough_seconds = 0.2);

}  // namespace sparsp
