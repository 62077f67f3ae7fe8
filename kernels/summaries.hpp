#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/tiles.hpp"

// A block's summary is its n keys' mean m and variance s by channel, and its mean value u. With the
// query q scaled by 1/sqrt(head_size), a = q.m and b = sum(q^2 s) / 2:
//
//   the block's estimated mass is n * exp(a + b), and
//   skipped, it enters the softmax as one key of weight n * exp(a + min(b, 2)) and value u + Cq.
//
// C is the head's covariance of values with keys within blocks. A query favours some keys of a
// block, and Cq is how far that moves their mean value, to first order.

namespace sparsp::kernels {

/// Logits are not normal in their tails, so a large variance overstates a block's weight.
constexpr float kLargestSpread = 2;
/// Blocks that the kernels take at once: one word of a mask.
constexpr int kSummaryRun = 64;
/// The rows of a query block by which masses are estimated.
constexpr int kScoringRows = 32;

/// One from each equal stretch of the block, at a place that follows no side of a cuboid.
SPARSP_HOST_DEVICE constexpr int scoring_row(int index, int length) {
  return (16 * index + (7 * index + index / 4) % 16) * length / (16 * kScoringRows);
}

/// A row for each block, [blocks, heads * head_size].
struct Moments {
  Matrix mean_keys;
  Matrix key_variances;
  Matrix mean_values;

  [[nodiscard]] Moments row_range(std::int64_t first, std::int64_t count) const {
    return {mean_keys.row_range(first, count), key_variances.row_range(first, count),
            mean_values.row_range(first, count)};
  }
};

/// The moments by channel of exact tiles. PackInt8Tiles takes those of 8-bit ones itself.
struct MeasureTiles {
  TileArray tiles;
  const std::int32_t* places = nullptr;  ///< [block][head], as PackTiles' destinations.
  int place_offset = 0;
  int place_stride = 0;
  const std::int32_t* lengths = nullptr;  ///< [block]
  Matrix means;                           ///< [blocks, heads * head_size]
  Matrix variances{};                     ///< Likewise, if set.
};

/// A rank's share of C.
struct MeasureCovariance {
  /// The sums are made in this many parts, to fill a GPU.
  static constexpr int kParts = 16;

  TileArray tiles;
  const KeyBlock* keys = nullptr;  ///< [head][row of `moments`]
  Moments moments;
  int blocks = 0;              ///< The first rows, which count.
  float scale = 1;             ///< One over all ranks' tokens that count.
  Matrix output;               ///< [value channel, heads * head_size]
  float* workspace = nullptr;  ///< kParts times as many values.
};

/// The summaries of all blocks, as the back end's products read them.
struct Summaries {
  float* data = nullptr;
  int heads = 0;
  int head_size = 0;
  int blocks = 0;

  [[nodiscard]] SPARSP_HOST_DEVICE int runs() const {
    return (blocks + kSummaryRun - 1) / kSummaryRun;
  }
  /// Room for three vectors and four numbers a block, for C, and for four vectors more.
  [[nodiscard]] SPARSP_HOST_DEVICE std::int64_t floats_of_head() const {
    return std::int64_t{runs()} * kSummaryRun * (3 * head_size + 4) +
           std::int64_t{head_size} * (head_size + 4);
  }
  [[nodiscard]] SPARSP_HOST_DEVICE float* of_head(int head) const {
    return data + head * floats_of_head();
  }
};

/// Writes the summaries in the order of their blocks, so that no sum depends on the ranks.
struct ArrangeSummaries {
  TileArray tiles;  ///< Only its format counts: that of the queries that they will meet.
  Moments moments;
  Matrix covariance;
  const std::int32_t* row_of_block = nullptr;
  const std::int32_t* lengths = nullptr;  ///< [block]
  Summaries summaries;
};

/// Scores for SelectBlocks: each query row's estimated masses, as shares of their sum, averaged
/// over the scoring rows of its block.
struct EstimateMass {
  TileArray tiles;
  Summaries summaries;
  const std::int32_t* query_tiles = nullptr;  ///< [row][head]
  const std::int32_t* own_blocks = nullptr;   ///< [row]
  int rows = 0;
  const std::int32_t* lengths = nullptr;  ///< [block]
  const std::int32_t* column_of_block = nullptr;
  float* scores = nullptr;  ///< [row][head][column]

  /// A logarithm. Nearness ranks the masses that underflow, which would otherwise all tie.
  SPARSP_HOST_DEVICE void write_score(int row, int head, int block, float mass) const {
    const int own = own_blocks[row];
    const auto distance = static_cast<float>(block < own ? own - block : block - own);
    const std::int64_t index = std::int64_t{row} * summaries.heads + head;
    scores[index * summaries.blocks + column_of_block[block]] =
        logf(mass / kScoringRows + 1e-30F / (1 + distance));
  }
};

/// For each task that resumes from `first_tile` or a later one, writes that tile: the partial
/// result over the summaries of the blocks that its row of the mask skips. Filters do not count.
struct AttendSummaries {
  SparseAttention sparse;
  Summaries summaries;
  int first_tile = 0;
};

}  // namespace sparsp::kernels
