#pragma once

#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/tiles.hpp"

// Choosing blocks from the data. A block's score is the logit of its mean key under a block's mean
// query, and its gap is how far that falls short of the best score in the row.

namespace sparsp::kernels {

/// Query rows that are run densely, to measure what a mask keeps.
constexpr int kSamples = 64;
/// Attention mass is summed in fixed point, so that the order of the sum cannot change a mask.
constexpr float kWholeMass = 1 << 24;

struct RowRange {
  std::int32_t first = 0;  ///< Counted through the whole tile array.
  std::int32_t count = 0;
  std::int32_t output_row = 0;
  /// Such a range is all of a block's real rows, whose mean an 8-bit tile holds already.
  bool is_keys = false;
};

/// The mean of each range of rows, which lies within a tile. From 8-bit tiles it is rotated as they
/// are, which changes no dot product.
struct AverageRows {
  TileArray tiles;
  const RowRange* ranges = nullptr;
  int range_count = 0;
  float* output = nullptr;  ///< Rows of head_size.
};

/// For each sampled query and block of keys, the base-2 log-sum-exp of their logits.
struct ProbeKeys {
  TileArray tiles;
  const KeyBlock* keys = nullptr;  ///< [head][block]
  int heads = 0;
  int blocks = 0;
  const float* samples = nullptr;  ///< [sample][head][head_size]
  float* log_sums = nullptr;       ///< [block][head][sample]
};

/// For each candidate mask and head, the share of the samples' attention mass that it keeps.
struct MeasureKeptMass {
  const float* log_sums = nullptr;        ///< [block][head][sample]
  const std::uint8_t* is_kept = nullptr;  ///< [candidate][sample][block]
  int candidates = 0;
  int heads = 0;
  int blocks = 0;
  float* kept_mass = nullptr;  ///< [candidate][head]
};

/// Scores of key blocks for some of the query blocks, which are its rows.
struct BlockScores {
  const float* scores = nullptr;  ///< [row][head][column]
  int rows = 0;
  int heads = 0;
  int blocks = 0;
  const std::int32_t* column_of_block = nullptr;
  /// From these on they hold text or conditions, which see everything and are seen by everything.
  int first_exact_row = 0;
  int first_exact_block = 0;

  [[nodiscard]] SPARSP_HOST_DEVICE const float* of(int row, int head) const {
    return scores + (std::int64_t{row} * heads + head) * blocks;
  }
  [[nodiscard]] SPARSP_HOST_DEVICE bool is_exact(int row, int block) const {
    return row >= first_exact_row || block >= first_exact_block;
  }
};

/// How many blocks that share of them is. The slack stops 0.1 * 30 from rounding up to 4.
SPARSP_HOST_DEVICE inline int top_count(float share, int blocks) {
  return static_cast<int>(share * static_cast<float>(blocks) - 1e-3F) + 1;
}

/// What the guard found for a head.
struct Verdict {
  std::int32_t kept_blocks = 0;
  float error = 0;  ///< Of the sampled rows' output with that many: relative, in the L2 norm.
};

enum class Selection : std::uint8_t {
  top_k,  ///< The best `amount` of the blocks, rounded up.
  top_p,  ///< The fewest best blocks whose softmax sums to `amount`.
};

/// Turns scores into rows of a mask. Blocks with equal scores are kept or dropped together.
struct SelectBlocks {
  BlockScores scored;
  Selection selection = Selection::top_k;
  float amount = 0;
  const Verdict* verdicts = nullptr;  ///< If set, [head]: in place of top_k's `amount`.
  std::uint64_t* mask = nullptr;      ///< [row][head][row_words]
  int row_words = 0;

  [[nodiscard]] SPARSP_HOST_DEVICE int count_for(int head) const {
    return verdicts != nullptr ? verdicts[head].kept_blocks : top_count(amount, scored.blocks);
  }
};

}  // namespace sparsp::kernels
