#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/host_device.hpp"
#include "kernels/tiles.hpp"

// Choosing blocks from the data. A block's score is the logit of its mean key under a block's mean
// query, and its gap is how far that falls short of the best score in the row.

namespace sparsp::kernels {

/// Query rows that are run densely, to measure what a mask keeps.
constexpr int kSamples = 64;
constexpr int kGapLevels = 1024;
/// Attention mass is summed in fixed point, so that the order of the sum cannot change a mask.
constexpr float kWholeMass = 1 << 24;

/// Sorts gaps into levels: fine steps near 0, and wider ones further out.
SPARSP_HOST_DEVICE inline int gap_level(float gap) {
  const float above_one = 1 + gap;
  std::uint32_t bits = 0;
  std::memcpy(&bits, &above_one, sizeof bits);
  const std::uint32_t level = (bits - 0x3F800000U) >> 17U;
  return level < kGapLevels ? static_cast<int>(level) : kGapLevels - 1;
}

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

/// For each head, the lowest gap level at which the samples keep `target` of their attention mass.
/// A sample's own block and the text always count as kept.
struct CalibrateLevels {
  const float* scores = nullptr;             ///< [sample][head][block]
  const float* log_sums = nullptr;           ///< [block][head][sample]
  const std::int32_t* own_blocks = nullptr;  ///< [sample]
  int heads = 0;
  int blocks = 0;
  float target = 0;
  std::int32_t* levels = nullptr;         ///< [head]
  float* kept_mass = nullptr;             ///< [head]: the share kept at that level.
  const std::uint8_t* is_text = nullptr;  ///< [block], if any is.

  [[nodiscard]] SPARSP_HOST_DEVICE bool always_keeps(int sample, int block) const {
    return block == own_blocks[sample] || (is_text != nullptr && is_text[block] != 0);
  }
};

enum class Selection : std::uint8_t {
  top_k,     ///< The best `amount` of the blocks, rounded up.
  top_p,     ///< The fewest best blocks whose softmax sums to `amount`.
  by_level,  ///< The blocks up to the head's level, and the row's own.
};

/// Turns scores into rows of a mask. Blocks with equal scores are kept or dropped together.
struct SelectBlocks {
  const float* scores = nullptr;  ///< [row][head][column]
  int rows = 0;
  int heads = 0;
  int blocks = 0;
  const std::int32_t* column_of_block = nullptr;
  int first_own_column = 0;  ///< Row r's own block is this column plus r.
  Selection selection = Selection::top_k;
  float amount = 0;
  const std::int32_t* levels = nullptr;
  std::uint64_t* mask = nullptr;  ///< [row][head][row_words]
  int row_words = 0;
  /// [column], if any is. Text sees everything, and is seen by everything.
  const std::uint8_t* is_text = nullptr;

  [[nodiscard]] SPARSP_HOST_DEVICE bool involves_text(int row, int column) const {
    return is_text != nullptr && (is_text[column] != 0 || is_text[first_own_column + row] != 0);
  }

  /// How many blocks top_k keeps. The slack stops 0.1 * 30 from rounding up to 4.
  [[nodiscard]] SPARSP_HOST_DEVICE int top_count() const {
    return static_cast<int>(amount * static_cast<float>(blocks) - 1e-3F) + 1;
  }
};

}  // namespace sparsp::kernels
