#include "plan/spectral_cuts.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "plan/partition.hpp"
#include "plan/routing.hpp"

namespace sparsp {
namespace {

constexpr int kModes = 16;
constexpr int kIterations = 100;

using Modes = std::vector<std::array<float, kModes>>;  ///< [block][mode]

void orthonormalise(Modes& modes, const std::vector<float>& degrees) {
  for (int mode = 0; mode < kModes; ++mode) {
    std::array<float, kModes> products{};
    for (std::size_t block = 0; block < modes.size(); ++block) {
      for (int other = mode; other < kModes; ++other)
        products[other] += degrees[block] * modes[block][mode] * modes[block][other];
    }
    const float square = std::max(products[mode], 1e-20F);
    for (auto& values : modes) {
      for (int other = mode + 1; other < kModes; ++other)
        values[other] -= products[other] / square * values[mode];
      values[mode] /= std::sqrt(square);
    }
  }
}

/// Subspace iteration on a lazy random walk. Mode 0 is the constant one.
Modes slowest_modes(const Table<float>& affinity, int blocks, Rng& rng) {
  Modes modes(blocks);
  std::vector<float> degrees(blocks);
  for (int block = 0; block < blocks; ++block) {
    std::ranges::generate(modes[block], [&] { return static_cast<float>(rng.unit() - 0.5); });
    modes[block][0] = 1;
    degrees[block] = std::accumulate(affinity[block].begin(), affinity[block].end(), 1e-6F);
  }
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    Modes next(blocks);
    for (int block = 0; block < blocks; ++block) {
      std::array<float, kModes> sum{};
      for (int other = 0; other < blocks; ++other) {
        const float weight = affinity[block][other];
        for (int mode = 0; mode < kModes && weight > 0; ++mode)
          sum[mode] += weight * modes[other][mode];
      }
      for (int mode = 0; mode < kModes; ++mode)
        next[block][mode] = sum[mode] / degrees[block] + 0.1F * modes[block][mode];
    }
    modes = std::move(next);
    orthonormalise(modes, degrees);
  }
  return modes;
}

/// Halves the ranks, and the blocks with them along the mode that `path` names for this depth.
void bisect(std::span<int> blocks, std::span<const double> shares, int first_rank,
            const Modes& modes, std::span<const int> path, std::vector<int>& home) {
  if (shares.size() == 1) {
    for (const int block : blocks) home[block] = first_rank;
    return;
  }
  const int half = count_of(shares) / 2;
  const double share = std::accumulate(shares.begin(), shares.begin() + half, 0.0) /
                       std::accumulate(shares.begin(), shares.end(), 0.0);
  const auto cut = std::lround(share * count_of(blocks));
  std::ranges::nth_element(blocks, blocks.begin() + cut, {},
                           [&](int block) { return std::pair(modes[block][path[0]], block); });
  bisect(blocks.first(cut), shares.first(half), first_rank, modes, path.subspan(1), home);
  bisect(blocks.subspan(cut), shares.subspan(half), first_rank + half, modes, path.subspan(1),
         home);
}

std::int64_t keys_needed(const std::vector<SearchHead>& heads, const std::vector<int>& home,
                         int ranks) {
  std::int64_t total = 0;
  for (const SearchHead& head : heads) {
    Table<std::uint64_t> keys = blocks_by_rank(home, ranks);
    for (int row = 0; row < count_of(home); ++row) unite(keys[home[row]], head.pattern->rows[row]);
    total += std::int64_t{head.copies} * count_bits(keys.values());
  }
  return total;
}

}  // namespace

std::vector<std::vector<int>> spectral_homes(const std::vector<SearchHead>& heads,
                                             const RankLimits& limits, int tries, int count) {
  std::vector<WeightedPattern> mix;
  mix.reserve(heads.size());
  for (const SearchHead& head : heads) mix.push_back({head.pattern.get(), 1.0 * head.copies});
  std::vector<int> blocks(heads[0].pattern->blocks());
  std::iota(blocks.begin(), blocks.end(), 0);
  Rng rng(1);
  const Modes modes = slowest_modes(affinity_of(mix), count_of(blocks), rng);

  std::map<std::int64_t, std::vector<int>> best;
  for (int i = 0; i < tries; ++i) {
    std::array<int, 6> path{};  // deep enough for 64 ranks
    std::ranges::generate(path, [&] { return 1 + rng.below(rng.below(kModes - 1) + 1); });
    std::vector<int> home(blocks.size());
    bisect(blocks, limits.shares, 0, modes, path, home);
    best.emplace(keys_needed(heads, home, limits.ranks()), home);
    if (count_of(best) > count) best.erase(std::prev(best.end()));
  }
  std::vector<std::vector<int>> homes;
  homes.reserve(best.size());
  for (auto& entry : best) homes.push_back(std::move(entry.second));
  return homes;
}

}  // namespace sparsp
