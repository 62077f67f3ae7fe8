#include "sparsity/token_order.hpp"

#include <cmath>
#include <numeric>

namespace sparsp {
namespace {

void bisect(std::span<int> tokens, const Axes& grid, int block_size, bool cuts_between_cubes) {
  const int blocks = ceil_div(count_of(tokens), block_size);
  if (blocks <= 1) {
    std::ranges::sort(tokens);
    return;
  }
  Axes low = grid;
  Axes high{};
  for (const int token : tokens) {
    const Axes at = coordinates_of(token, grid);
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], at[axis]);
      high[axis] = std::max(high[axis], at[axis]);
    }
  }
  // Ties along the longest side go by the next longest, which keeps the cut's step small.
  Axes axes{2, 1, 0};
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return high[axis] - low[axis]; });
  const int cubes = std::max(
      2, static_cast<int>(std::lround((high[axes[0]] - low[axes[0]] + 1) / std::cbrt(block_size))));
  const int half = block_size * (cuts_between_cubes
                                     ? std::max(1, (blocks * (cubes / 2) + (cubes - 1) / 2) / cubes)
                                     : blocks / 2);
  std::ranges::nth_element(tokens, tokens.begin() + half, {}, [&](int token) {
    const Axes at = coordinates_of(token, grid);
    return Axes{at[axes[0]], at[axes[1]], at[axes[2]]};
  });
  bisect(tokens.first(half), grid, block_size, cuts_between_cubes);
  bisect(tokens.subspan(half), grid, block_size, cuts_between_cubes);
}

}  // namespace

TokenOrder frame_major_order(const Axes& grid, int block_size) {
  TokenOrder order{grid, block_size, std::vector<int>(volume_of(grid))};
  std::iota(order.tokens.begin(), order.tokens.end(), 0);
  return order;
}

TokenOrder tiled_order(const Axes& grid, const Axes& tile, int block_size) {
  TokenOrder order = frame_major_order(grid, block_size);
  std::ranges::stable_sort(order.tokens, {}, [&](int token) {
    const Axes at = coordinates_of(token, grid);
    return Axes{at[0] / tile[0], at[1] / tile[1], at[2] / tile[2]};
  });
  return order;
}

TokenOrder compact_order(const Axes& grid, int block_size) {
  TokenOrder order = frame_major_order(grid, block_size);
  bisect(order.tokens, grid, block_size, false);
  return order;
}

TokenOrder cubic_order(const Axes& grid, int block_size, int frames_apart) {
  TokenOrder order = frame_major_order(grid, block_size);
  const int apart = frames_apart * grid[1] * grid[2];
  std::ranges::rotate(order.tokens, order.tokens.begin() + apart);
  bisect(std::span(order.tokens).first(order.tokens.size() - apart), grid, block_size, true);
  return order;
}

}  // namespace sparsp
