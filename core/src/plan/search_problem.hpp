#pragma once

#include <cmath>
#include <memory>

#include "sparsp/plan.hpp"
#include "support/bits.hpp"
#include "support/numbers.hpp"
#include "support/table.hpp"

// The search counts traffic in pairs of tiles: a K with its V, or a Q with its O.

namespace sparsp {

/// One head's mask as the search sees it. A text row's entries are computed where their key blocks
/// are, so they count as part of those blocks' rows.
struct HeadPattern {
  HeadPattern(const BlockMask& mask, int head, int text_blocks);

  [[nodiscard]] int blocks() const { return count_of(row_work); }
  bool operator==(const HeadPattern&) const = default;

  std::int64_t work = 0;
  std::vector<int> row_work;
  Table<std::uint64_t> rows;
};

using SharedPattern = std::shared_ptr<const HeadPattern>;

/// Gives equal heads one pattern, so that what is learnt about one serves them all.
class PatternSet {
 public:
  [[nodiscard]] std::vector<SharedPattern> heads_of(const BlockMask& mask, int heads,
                                                    int text_blocks);
  [[nodiscard]] int size() const { return count_of(patterns_); }

 private:
  std::vector<SharedPattern> patterns_;
};

/// What the ranks can take.
struct RankLimits {
  RankLimits(const Topology& topology, int blocks, int text_block_count);

  [[nodiscard]] int ranks() const { return count_of(shares); }

  std::vector<double> shares;
  std::vector<double> link_costs;  ///< Of a pair of tiles; 1 on a link of average speed.
  std::vector<int> most_blocks;
  int text_blocks;
};

/// The most work that a rank may have, over its share.
constexpr double kWorkLimit = 1.05;
/// Just inside, so that rounding cannot cross it.
constexpr double kSearchLimit = kWorkLimit - 1e-4;

/// Draws the same numbers with every standard library, which the distributions do not.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : state_(seed) {}

  std::uint32_t bits() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::uint32_t>(state_ >> 32U);
  }
  int below(int end) {
    return static_cast<int>(std::uint64_t{bits()} * static_cast<unsigned>(end) >> 32U);
  }
  double unit() { return bits() * 0x1p-32; }

  /// The Metropolis rule.
  bool accepts(double change, double temperature) {
    return change <= 0 || (change < 12 * temperature && unit() < std::exp(-change / temperature));
  }

 private:
  std::uint64_t state_;
};

}  // namespace sparsp
