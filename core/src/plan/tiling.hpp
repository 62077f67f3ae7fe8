#pragma once

#include "plan/search_problem.hpp"

namespace sparsp {

/// Runs of blocks that a mask treats alike, as the three blocks of a 384-token tile. Searching
/// tiles instead of blocks is several times faster, and finds better plans.
struct Tiling {
  int blocks = 0;
  int text_blocks = 0;
  int tile_blocks = 1;

  [[nodiscard]] int text_tiles() const { return ceil_div(text_blocks, tile_blocks); }
  [[nodiscard]] int tiles() const { return ceil_div(blocks, tile_blocks); }
  [[nodiscard]] RankLimits limits(const Topology& topology) const;

  [[nodiscard]] BlockMask to_tiles(const BlockMask& mask) const;
  [[nodiscard]] std::vector<int> to_tiles(const std::vector<int>& of_block) const;
  [[nodiscard]] std::vector<int> to_blocks(const std::vector<int>& of_tile) const;
};

/// The longest runs of video blocks with equal rows, or on one rank; 1 if too few would be left.
[[nodiscard]] int blocks_per_tile(const BlockMask& mask, int text_blocks);
[[nodiscard]] int blocks_per_tile(const std::vector<int>& home, int text_blocks);

}  // namespace sparsp
