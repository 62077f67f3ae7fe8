#pragma once

#include <array>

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

}  // namespace sparsp
