#include "plan/partition.hpp"

#include <metis.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

namespace sparsp {
namespace {

/// More edges than this to a vertex cost METIS time and tell it little.
constexpr int kMostNeighbours = 96;
constexpr double kWeightScale = 2000;

}  // namespace

Table<float> affinity_of(std::span<const WeightedPattern> patterns) {
  const int blocks = patterns[0].pattern->blocks();
  Table<float> affinity(blocks, blocks);
  double total = 0;
  for (const auto& entry : patterns) total += entry.weight;
  for (const auto& [pattern, weight] : patterns) {
    for (int query = 0; query < blocks; ++query) {
      // A short row is cheap to keep together, and so is worth more for each of its keys.
      const auto share =
          static_cast<float>(weight / total / std::max(count_bits(pattern->rows[query]), 1));
      for_each_bit(pattern->rows[query], [&](int key) {
        affinity[query][key] += share;
        affinity[key][query] += share;
      });
    }
  }
  return affinity;
}

BlockGraph::BlockGraph(std::span<const WeightedPattern> patterns) {
  const int blocks = patterns[0].pattern->blocks();
  const Table<float> affinity = affinity_of(patterns);
  // Weak edges are sampled: each is rounded up to `least` or dropped, in proportion to its weight.
  const double least = 2.0 / kMostNeighbours;
  std::vector<std::vector<std::pair<int, int>>> edges(blocks);
  Rng rng(1);
  for (int from = 0; from < blocks; ++from) {
    for (int to = from + 1; to < blocks; ++to) {
      const double weight = affinity[from][to];
      if (weight == 0 || weight < least * rng.unit()) continue;
      const auto rounded = static_cast<int>(std::max(weight, least) * kWeightScale);
      edges[from].emplace_back(to, rounded);
      edges[to].emplace_back(from, rounded);
    }
  }
  starts_.push_back(0);
  for (const auto& of_vertex : edges) {
    for (const auto& [neighbour, weight] : of_vertex) {
      neighbours_.push_back(neighbour);
      weights_.push_back(weight);
    }
    starts_.push_back(count_of(neighbours_));
  }
}

std::vector<int> BlockGraph::partition(std::span<const double> shares, int seed) const {
  idx_t vertices = count_of(starts_) - 1;
  idx_t parts = count_of(shares);
  std::vector<int> result(vertices);
  // METIS prints a complaint if a part would be empty, and needs some edges.
  if (parts == 1 || std::ranges::min(shares) * vertices < 4 || neighbours_.empty()) {
    for (int block = 0; block < vertices; ++block) result[block] = block * parts / vertices;
    return result;
  }
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = seed;
  options[METIS_OPTION_UFACTOR] = 10;
  std::vector<idx_t> starts(starts_.begin(), starts_.end());
  std::vector<idx_t> neighbours(neighbours_.begin(), neighbours_.end());
  std::vector<idx_t> weights(weights_.begin(), weights_.end());
  std::vector<real_t> targets(shares.begin(), shares.end());
  std::vector<idx_t> part(vertices);
  idx_t constraints = 1;
  idx_t cut = 0;
  static std::mutex mutex;  // METIS keeps its random state in a global
  const std::scoped_lock lock(mutex);
  if (METIS_PartGraphRecursive(&vertices, &constraints, starts.data(), neighbours.data(), nullptr,
                               nullptr, weights.data(), &parts, targets.data(), nullptr,
                               options.data(), &cut, part.data()) != METIS_OK) {
    throw std::runtime_error("METIS could not partition the blocks");
  }
  std::ranges::copy(part, result.begin());
  return result;
}

}  // namespace sparsp
