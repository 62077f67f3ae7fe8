#pragma once

#include "plan/search_problem.hpp"

namespace sparsp {

/// Runs of blocks that a mask treats alike, as the three blocks of a 384-token tile. Searching
/// groups instead of blocks is several times faster, and finds better plans.
struct BlockGroups {
  int blocks = 0;
  int text_blocks = 0;
  int group_blocks = 1;

  [[nodiscard]] int text_groups() const { return ceil_div(text_blocks, group_blocks); }
  [[nodiscard]] int count() const { return ceil_div(blocks, group_blocks); }
  [[nodiscard]] RankLimits limits(const Topology& topology) const;

  [[nodiscard]] BlockMask to_groups(const BlockMask& mask) const;
  [[nodiscard]] std::vector<int> to_groups(const std::vector<int>& of_block) const;
  [[nodiscard]] std::vector<int> to_blocks(const std::vector<int>& of_group) const;
};

/// The longest runs of video blocks with equal rows, or on one rank; 1 if too few would be left.
[[nodiscard]] int blocks_per_group(const BlockMask& mask, int text_blocks);
[[nodiscard]] int blocks_per_group(const std::vector<int>& home, int text_blocks);

}  // namespace sparsp
