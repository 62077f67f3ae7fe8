#pragma once

#include "attention/layer_work.hpp"
#include "attention/tile_memory.hpp"

namespace sparsp {

/// Writes a rank's queries, keys and values into its tiles, in whichever format those have.
struct TilePacker {
  Device& device;
  RankTiles tiles;
  int heads = 1;
  /// On the device, [block][head]: the tile. A value's follows its key's.
  const std::int32_t* query_tiles = nullptr;
  const std::int32_t* key_tiles = nullptr;
  const std::int32_t* block_lengths = nullptr;  ///< On the device. For 8-bit tiles and moments.
  kernels::Moments moments{};  ///< If set, they receive those of the keys and the values.

  /// `input` holds the rows from `first_row` on, of the heads from `first_head` on.
  void pack(kernels::TileRole role, const HeadRows& input, std::int64_t first_row = 0,
            int first_head = 0) const;
};

}  // namespace sparsp
