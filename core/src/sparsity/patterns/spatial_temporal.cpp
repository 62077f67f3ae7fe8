// Sparse VideoGen: a head attends along one band, either frame by frame or position by position.

#include <cmath>

#include "sparsity/pattern.hpp"

namespace sparsp {
namespace {

/// Keeps each block pair with any two tokens within `width` places, and the first `sink` places.
void keep_band(BlockMask& mask, int head, const TokenOrder& order, int width, int sink,
               const std::function<int(int)>& place_of) {
  const int tokens = count_of(order.tokens);
  std::vector<int> block_at(tokens);
  for (int i = 0; i < tokens; ++i) block_at[place_of(order.tokens[i])] = i / order.block_size;
  for (int query = 0; query < order.blocks(); ++query) {
    std::vector<int> places;
    std::ranges::transform(order.block(query), std::back_inserter(places), place_of);
    std::ranges::sort(places);
    int next = 0;
    const auto keep_until = [&](int end) {
      for (; next < std::min(end, tokens); ++next) mask.keep(head, query, block_at[next]);
    };
    keep_until(sink);
    for (const int place : places) {
      next = std::max(next, place - width);
      keep_until(place + width + 1);
    }
  }
}

}  // namespace

Pattern make_spatial_temporal(PatternOptions& options, const VideoShape& shape, int block_size) {
  const double kept = options.share("keep", 0.3);
  const TokenOrder order = frame_major_order(shape.grid, block_size);
  const int frames = shape.grid[0];
  const int frame_size = shape.grid[1] * shape.grid[2];
  const double exact_width = volume_of(shape.grid) * (1 - std::sqrt(1 - kept));
  const int width = round_up(static_cast<int>(std::ceil(exact_width)), block_size);

  auto candidates = std::make_shared<BlockMask>(2, order.blocks());
  keep_band(*candidates, 0, order, width, frame_size, [](int token) { return token; });
  keep_band(*candidates, 1, order, width, frame_size,
            [&](int token) { return token % frame_size * frames + token / frame_size; });
  return {order, [candidates](int, int) { return HeadChoice{candidates}; }, 0.2, 1};
}

}  // namespace sparsp
