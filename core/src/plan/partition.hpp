#pragma once

#include "plan/search_problem.hpp"

namespace sparsp {

struct WeightedPattern {
  const HeadPattern* pattern = nullptr;
  double weight = 1;
};

/// [block][block]: how much two blocks attend to each other, either way. A row sums to about 2.
[[nodiscard]] Table<float> affinity_of(std::span<const WeightedPattern> patterns);

/// Blocks as vertices, joined by their affinity.
class BlockGraph {
 public:
  explicit BlockGraph(std::span<const WeightedPattern> patterns);

  /// [block]: its part. Parts are about as large as their `shares`, with few edges between them.
  [[nodiscard]] std::vector<int> partition(std::span<const double> shares, int seed) const;

 private:
  std::vector<std::int32_t> starts_, neighbours_, weights_;
};

}  // namespace sparsp
