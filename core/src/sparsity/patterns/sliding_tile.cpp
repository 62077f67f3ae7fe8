// Sliding Tile Attention: each tile of tokens attends to a window of tiles around it.

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <set>

#include "sparsity/pattern.hpp"
#include "support/bits.hpp"
#include "support/config.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// Near an edge the window slides inwards rather than shrinking.
bool in_window(int query, int key, int window, int tiles) {
  if (window >= tiles) return true;
  const int radius = window / 2;
  return std::abs(std::clamp(query, radius, tiles - 1 - radius) - key) <= radius;
}

class Windows {
 public:
  Windows(const TokenOrder& order, const Axes& tile) : blocks_(order.blocks()) {
    for (int axis = 0; axis < 3; ++axis) tiles_[axis] = ceil_div(order.grid[axis], tile[axis]);
    blocks_of_tile_.resize(volume_of(tiles_));
    for (int block = 0; block < blocks_; ++block) {
      for (const int token : order.block(block)) {
        const Axes at = coordinates_of(token, order.grid);
        blocks_of_tile_[index_of({at[0] / tile[0], at[1] / tile[1], at[2] / tile[2]}, tiles_)]
            .insert(block);
      }
    }
  }

  [[nodiscard]] BlockMask mask(const std::vector<Axes>& window_of_head) {
    const std::scoped_lock lock(mutex_);  // the two guidance passes may plan at once
    BlockMask result(count_of(window_of_head), blocks_);
    for (int head = 0; head < result.heads(); ++head) {
      const Axes& window = window_of_head[head];
      if (!made_.contains(window)) made_.emplace(window, make(window));
      for (int query = 0; query < blocks_; ++query) {
        unite(result.row(head, query), made_.at(window).row(0, query));
      }
    }
    return result;
  }

 private:
  /// A block that spans two tiles keeps what either would.
  [[nodiscard]] BlockMask make(const Axes& window) const {
    BlockMask result(1, blocks_);
    for (int query = 0; query < volume_of(tiles_); ++query) {
      const Axes from = coordinates_of(query, tiles_);
      std::vector<std::uint64_t> row(result.row_words());
      for (int key = 0; key < volume_of(tiles_); ++key) {
        const Axes to = coordinates_of(key, tiles_);
        const auto passes = [&](int a) { return in_window(from[a], to[a], window[a], tiles_[a]); };
        if (!std::ranges::all_of(Axes{0, 1, 2}, passes)) continue;
        for (const int block : blocks_of_tile_[key]) set_bit(row, block);
      }
      for (const int block : blocks_of_tile_[query]) unite(result.row(0, block), row);
    }
    return result;
  }

  int blocks_;
  Axes tiles_{};
  std::vector<std::set<int>> blocks_of_tile_;
  std::mutex mutex_;
  std::map<Axes, BlockMask> made_;
};

/// [step][layer][head], from keys of the form "step_layer_head". A run with another number of steps
/// than the table's takes the entry at the same share of the way.
std::vector<std::vector<std::vector<Axes>>> read_table(const std::string& path,
                                                       const VideoShape& shape) {
  const Config table(path);
  int table_steps = 1;
  while (table.has(fmt::format("{}_0_0", table_steps))) ++table_steps;
  std::vector windows(shape.steps, std::vector(shape.layers, std::vector<Axes>(shape.heads)));
  for (int step = 0; step < shape.steps; ++step) {
    for (int layer = 0; layer < shape.layers; ++layer) {
      for (int head = 0; head < shape.heads; ++head) {
        const std::string key =
            fmt::format("{}_{}_{}", step * table_steps / shape.steps, layer, head);
        const auto sizes = table.get<std::vector<int>>(key, {});
        require(sizes.size() == 3 && std::ranges::min(sizes) > 0,
                "{} needs three window sizes under \"{}\" (step_layer_head)", path, key);
        std::ranges::copy(sizes, windows[step][layer][head].begin());
      }
    }
  }
  return windows;
}

}  // namespace

Pattern make_sliding_tile(PatternOptions& options, const VideoShape& shape, int block_size) {
  const Axes tile = options.axes("tile", block_size == 128 ? Axes{6, 8, 8} : Axes{4, 4, 4});
  const Axes window = options.axes("size", {3, 3, 3});
  const auto table_path = options.text("file");
  const TokenOrder order = tiled_order(shape.grid, tile, block_size);
  const auto windows = std::make_shared<Windows>(order, tile);
  if (!table_path) return always(order, windows->mask({window}), 0.24);

  // A table says itself which steps are dense.
  const auto table =
      std::make_shared<const decltype(read_table("", {}))>(read_table(*table_path, shape));
  return {order, [windows, table](int step, int layer) {
            const std::vector<Axes>& heads = (*table)[step][layer];
            std::string key;
            for (const Axes& sizes : heads) key += fmt::format("{} ", fmt::join(sizes, "x"));
            return FixedMask{key, [windows, heads] { return windows->mask(heads); }};
          }};
}

}  // namespace sparsp
