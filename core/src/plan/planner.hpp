#pragma once

#include <span>

#include "plan/block_groups.hpp"
#include "plan/head_layouts.hpp"

namespace sparsp {

/// A mask, and its share of a run's attention calls.
struct WeightedMask {
  BlockMask mask;
  double weight = 1;
  /// Where it stands in for masks from the data: the share of its entries that they keep, and what
  /// making them costs in the same unit.
  double kept = 1;
  double making = 0;
};

/// One set of homes for all of `masks`, which must not be empty.
[[nodiscard]] std::vector<int> choose_homes(std::span<const WeightedMask> masks,
                                            const AttentionShape& shape, const Topology& topology,
                                            Strategy strategy);

/// Plans mask after mask for the same homes, each in some tens of milliseconds.
class SitePlanner {
 public:
  SitePlanner(const AttentionShape& shape, Topology topology, Strategy strategy,
              std::vector<int> home);
  SitePlanner(const SitePlanner&) = delete;
  SitePlanner& operator=(const SitePlanner&) = delete;

  [[nodiscard]] Plan plan(const BlockMask& mask);

 private:
  struct Search {
    Search(const Topology& topology, const std::vector<int>& home, int text_blocks,
           int blocks_in_group);

    BlockGroups groups;
    RankLimits limits;
    HeadLayouts layouts;
    PatternSet patterns;
  };

  AttentionShape shape_;
  Topology topology_;
  Strategy strategy_;
  std::vector<int> home_;
  std::unique_ptr<Search> search_;
};

}  // namespace sparsp
