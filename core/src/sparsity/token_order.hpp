#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "support/numbers.hpp"

namespace sparsp {

/// Sizes or coordinates along time, height and width.
using Axes = std::array<int, 3>;

[[nodiscard]] inline int volume_of(const Axes& size) { return size[0] * size[1] * size[2]; }

/// Indices run frame by frame, then row by row.
[[nodiscard]] inline Axes coordinates_of(int index, const Axes& grid) {
  return {index / (grid[1] * grid[2]), index / grid[2] % grid[1], index % grid[2]};
}

[[nodiscard]] inline int index_of(const Axes& at, const Axes& grid) {
  return (at[0] * grid[1] + at[1]) * grid[2] + at[2];
}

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

}  // namespace sparsp
