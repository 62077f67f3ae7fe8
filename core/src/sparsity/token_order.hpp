#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "support/axes.hpp"
#include "support/numbers.hpp"

namespace sparsp {

/// The video's tokens in the order that attention sees them, cut into blocks.
/// Only the last block may be short.
struct TokenOrder {
  Axes grid{};
  int block_size = 0;
  std::vector<int> tokens;  ///< Indices into the grid.

  [[nodiscard]] int blocks() const { return ceil_div(count_of(tokens), block_size); }

  [[nodiscard]] std::span<const int> block(int index) const {
    const int first = index * block_size;
    return std::span(tokens).subspan(first, std::min(block_size, count_of(tokens) - first));
  }

  [[nodiscard]] std::vector<int> block_lengths() const {
    std::vector<int> lengths(blocks(), block_size);
    lengths.back() = count_of(block(blocks() - 1));
    return lengths;
  }
};

[[nodiscard]] TokenOrder frame_major_order(const Axes& grid, int block_size);

/// Tile by tile. Tiles at the far edges are smaller rather than padded, so no work is wasted, and
/// a block may then span two tiles.
[[nodiscard]] TokenOrder tiled_order(const Axes& grid, const Axes& tile, int block_size);

/// Halves the longest side again and again, so that every block is close to a cube on any grid.
[[nodiscard]] TokenOrder compact_order(const Axes& grid, int block_size);

/// The same, but each cut falls between whole cubes: a side of 12 becomes 4 and 8, not 6 and 6.
/// The tokens of the first `frames_apart` frames come last, so that few blocks hold any.
[[nodiscard]] TokenOrder cubic_order(const Axes& grid, int block_size, int frames_apart);

/// Gives each rank a box of the video in place of a run of blocks, and as many. Text stays.
[[nodiscard]] std::vector<int> compact_homes(const TokenOrder& order, std::vector<int> home);

}  // namespace sparsp
