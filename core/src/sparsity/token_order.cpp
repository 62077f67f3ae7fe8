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

struct Centre {
  int block = 0;
  Axes sum{};
};

/// `homes` is sorted, and as long as `centres`.
void deal(std::span<Centre> centres, std::span<const int> homes, std::vector<int>& home) {
  if (homes.front() == homes.back()) {
    for (const Centre& centre : centres) home[centre.block] = homes.front();
    return;
  }
  const auto along = [](int axis) { return [axis](const Centre& one) { return one.sum[axis]; }; };
  const int longest = std::ranges::max({2, 1, 0}, {}, [&](int axis) {
    const auto [low, high] = std::ranges::minmax(centres, {}, along(axis));
    return high.sum[axis] - low.sum[axis];
  });
  std::ranges::stable_sort(centres, {}, along(longest));
  const auto cut = static_cast<std::size_t>(
      std::ranges::upper_bound(homes, (homes.front() + homes.back()) / 2) - homes.begin());
  deal(centres.first(cut), homes.first(cut), home);
  deal(centres.subspan(cut), homes.subspan(cut), home);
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

std::vector<int> compact_homes(const TokenOrder& order, std::vector<int> home) {
  std::vector<Centre> centres(order.blocks());
  for (int block = 0; block < order.blocks(); ++block) {
    const auto tokens = order.block(block);
    centres[block].block = block;
    // A short block counts some tokens twice.
    for (int i = 0; i < order.block_size; ++i) {
      std::ranges::transform(centres[block].sum,
                             coordinates_of(tokens[i % tokens.size()], order.grid),
                             centres[block].sum.begin(), std::plus());
    }
  }
  deal(centres, std::vector(home.begin(), home.begin() + order.blocks()), home);
  return home;
}

}  // namespace sparsp
