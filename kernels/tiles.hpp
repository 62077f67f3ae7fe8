#pragma once

#include <cstdint>

#include "kernels/matrix.hpp"

// Attention works on tiles. A tile is one block of tokens of one head, [block_size, head_size] and
// contiguous, so that it can be sent as it lies. A value tile always follows its key tile.

namespace sparsp::kernels {

struct TileArray {
  void* data = nullptr;
  DType type = DType::f32;
  int block_size = 0;  ///< 64 or 128.
  int head_size = 0;   ///< 64 or 128.
  /// `block_size` values a tile: the base-2 log-sum-exp behind each row of a partial result.
  float* log_sums = nullptr;
  /// If set, queries, keys and values lie here in Int8TileFormat, and `data` holds results alone.
  void* int8_inputs = nullptr;

  [[nodiscard]] std::size_t tile_bytes() const {
    return static_cast<std::size_t>(block_size) * static_cast<std::size_t>(head_size) *
           size_of(type);
  }

  [[nodiscard]] Matrix tile(int index) const {
    return Matrix{data, type, 0, head_size}.row_range(std::int64_t{index} * block_size, block_size);
  }

  /// The same array, with its results numbered from `first`.
  [[nodiscard]] TileArray from(int first) const {
    TileArray rest = *this;
    rest.data = tile(first).data;
    rest.log_sums += std::int64_t{first} * block_size;
    return rest;
  }
};

/// What is done to queries or keys before they are rotated.
struct HeadNorm {
  const float* weight = nullptr;  ///< If set, an RMS norm.
  float epsilon = 0;
  bool is_per_head = false;     ///< Otherwise over the whole row.
  const float* bias = nullptr;  ///< If set, a LayerNorm instead. Only for a norm per head.
};

/// Splits rows of all heads into tiles, on the way normalising and rotating them.
struct PackTiles {
  Matrix input;  ///< [blocks * block_size, heads * head_size]
  TileArray tiles;
  const std::int32_t* destinations = nullptr;  ///< [block][head]: a tile index.
  int destination_offset = 0;                  ///< 1 puts values behind their keys.
  HeadNorm norm{};
  const float* rotation = nullptr;  ///< If set, [row][head_size / 2][cosine, sine].
  /// The length of a row of `destinations`, if the input holds only some of the heads.
  int destination_stride = static_cast<int>(input.columns / tiles.head_size);
  /// 0 turns neighbours. Otherwise value i of a head turns with value i + this, a multiple of 8,
  /// and those from twice that on stay.
  int pair_distance = 0;
};

/// Where a block of keys lies, and how many of its rows are real.
struct alignas(8) KeyBlock {
  std::int32_t tile = -1;
  std::int16_t length = 0;
  /// How many identical keys the last row stands for. Folds a prompt's padding into one row.
  std::int16_t last_key_copies = 1;
};

/// One query tile against the keys in its row of the mask.
struct AttentionTask {
  std::int32_t query_tile = 0;
  std::int32_t head = 0;
  std::int32_t mask_row = 0;
  std::int32_t filter_row = 0;     ///< Only keys that are also in this row of `filters` count.
  std::int32_t resume_tile = -1;   ///< If not -1, a partial result to go on from.
  std::int32_t result_tile = -1;   ///< If not -1, the result stays in this tile...
  std::int32_t output_block = -1;  ///< ...and otherwise goes to this block of the output's rows.
};

/// Softmax attention with logits scaled by 1/sqrt(head_size). A row without keys gives zeros.
struct SparseAttention {
  TileArray tiles;                  ///< Queries and partial results.
  const void* key_tiles = nullptr;  ///< Keys and values, in tiles like the queries'.
  Matrix output;                    ///< [blocks * block_size, heads * head_size]
  const AttentionTask* tasks = nullptr;
  int task_count = 0;
  const KeyBlock* keys = nullptr;  ///< [head][key block]
  int key_blocks = 0;
  const std::uint64_t* mask = nullptr;  ///< Rows of `row_words` words, one bit a key block.
  const std::uint64_t* filters = nullptr;
  int row_words = 0;
};

/// One block of one head of the output, from the tiles `parts[first_part...]`.
struct MergeTask {
  std::int32_t head = 0;
  std::int32_t output_block = 0;
  std::int32_t first_part = 0;
  std::int32_t part_count = 0;  ///< A single part is copied, and needs no log-sum-exp.
};

/// Joins partial results over disjoint keys, weighting each by its log-sum-exp.
struct MergeTiles {
  TileArray tiles;
  Matrix output;
  const MergeTask* tasks = nullptr;
  int task_count = 0;
  const std::int32_t* parts = nullptr;
};

}  // namespace sparsp::kernels
