// Radial Attention: the further apart two frames are, the narrower the band between them.

#include <bit>

#include "sparsity/pattern.hpp"

namespace sparsp {
namespace {

/// The part of a block that lies in one frame, as positions in that frame.
struct Piece {
  int block;
  int frame;
  int begin;
  int end;
};

std::vector<Piece> cut_at_frames(const TokenOrder& order) {
  const int frame_size = order.grid[1] * order.grid[2];
  std::vector<Piece> pieces;
  for (int token = 0; token < count_of(order.tokens);) {
    const int begin = token % frame_size;
    const int length = std::min(frame_size - begin, order.block_size - token % order.block_size);
    pieces.push_back({token / order.block_size, token / frame_size, begin, begin + length});
    token += length;
  }
  return pieces;
}

/// How far apart two positions may be, or -1 if the frames do not attend at all.
int band_width(int distance, int frame_size, int block_size, double decay) {
  if (distance <= 1) return frame_size;
  const auto next_power = [](int n) { return 1.0 * std::bit_ceil(static_cast<unsigned>(n) + 1); };
  const double length = next_power(frame_size) / next_power(distance);
  if (length < block_size && distance % static_cast<int>(block_size / length) != 0) return -1;
  return std::max(static_cast<int>(length * decay), block_size);
}

/// Over 60% of the keys that are seen at all must be seen by more than a third of the queries.
bool is_well_filled(const Piece& queries, const Piece& keys, int width) {
  if (width < 0 || keys.begin - queries.end >= width || queries.begin - keys.end >= width) {
    return false;
  }
  int seen = 0;
  int well_seen = 0;
  for (int key = keys.begin; key < keys.end; ++key) {
    const int count = std::min(queries.end, key + width + 1) - std::max(queries.begin, key - width);
    seen += count > 0 ? 1 : 0;
    well_seen += 3 * count > queries.end - queries.begin ? 1 : 0;
  }
  return 10 * well_seen > 6 * seen;
}

}  // namespace

Pattern make_radial(PatternOptions& options, const VideoShape& shape, int block_size) {
  const double decay = options.share("decay", 0.2);
  const TokenOrder order = frame_major_order(shape.grid, block_size);
  const int frame_size = shape.grid[1] * shape.grid[2];
  const std::vector<Piece> pieces = cut_at_frames(order);
  BlockMask mask(1, order.blocks());
  for (const Piece& queries : pieces) {
    for (const Piece& keys : pieces) {
      const int width =
          band_width(std::abs(queries.frame - keys.frame), frame_size, block_size, decay);
      // Every frame leans on the first.
      if (keys.frame == 0 || is_well_filled(queries, keys, width))
        mask.keep(0, queries.block, keys.block);
    }
  }
  return always(order, std::move(mask), 0.24, 1);
}

}  // namespace sparsp
