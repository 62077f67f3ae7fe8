#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/int8_step.hpp"
#include "kernels/tiles.hpp"

// Attention with both products in 8-bit integers. A tile holds its own scales, which depend on
// nothing outside its block, so any rank can make it, send it or multiply it as it lies.

namespace sparsp::kernels {

enum class TileRole : std::uint8_t { query, key, value };

/// The layout of an 8-bit tile: block_size * head_size integers in the order of the tensor cores'
/// fragments, and then a trailer of scales. Tiles of all roles have the same size.
///
///   query  Hadamard-rotated, with a scale for each token.
///   key    Hadamard-rotated, less the block's mean, with a scale for each kKeyGroup tokens. The
///          mean lies in the trailer in 8 bits, and returns as one term of each row's logits.
///   value  Transposed, with a scale for each channel.
///
/// All offsets are in bytes from the tile's start, and scales are fp32.
struct Int8TileFormat {
  int block_size = 0;  ///< 64 or 128.
  int head_size = 0;   ///< 64 or 128.

  static constexpr int kKeyGroup = 16;
  /// What a row's largest softmax weight within a block is rounded to.
  static constexpr float kLargestWeight = 255;

  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int trailer() const { return block_size * head_size; }
  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int tile_bytes() const {
    return trailer() + 4 * (block_size > head_size ? block_size : head_size);
  }
  /// Where a tile starts in its array.
  [[nodiscard]] SPARSP_HOST_DEVICE constexpr std::ptrdiff_t start_of(int tile) const {
    return std::ptrdiff_t{tile} * tile_bytes();
  }

  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int element(TileRole role, int token,
                                                         int channel) const {
    if (role == TileRole::key) return right_operand(token, channel, head_size);
    if (role == TileRole::value) return right_operand(channel, transposed(token), block_size);
    const int fragment = token / 16 * (head_size / 32) + channel / 32;
    const int lane = token % 8 * 4 + channel % 16 / 4;
    return fragment * 512 + lane * 16 + channel / 16 % 2 * 8 + token / 8 % 2 * 4 + channel % 4;
  }

  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int scale(TileRole role, int token,
                                                       int channel) const {
    if (role == TileRole::query) return trailer() + 4 * token;
    if (role == TileRole::key) return key_mean(head_size) + 4 * (token / kKeyGroup);
    return trailer() + 4 * transposed(channel);
  }

  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int key_mean(int channel) const {
    return trailer() + channel;
  }
  [[nodiscard]] SPARSP_HOST_DEVICE constexpr int key_mean_scale() const {
    return scale(TileRole::key, block_size, 0);
  }

  /// One value of a tile, as any Hadamard rotation left it.
  [[nodiscard]] SPARSP_HOST_DEVICE float value(const std::int8_t* tile, TileRole role, int token,
                                               int channel) const {
    const float mean = role == TileRole::key ? mean_key(tile, channel) : 0;
    return static_cast<float>(tile[element(role, token, channel)]) *
               *reinterpret_cast<const float*>(tile + scale(role, token, channel)) +
           mean;
  }
  [[nodiscard]] SPARSP_HOST_DEVICE float mean_key(const std::int8_t* tile, int channel) const {
    return static_cast<float>(tile[key_mean(channel)]) *
           *reinterpret_cast<const float*>(tile + key_mean_scale());
  }

  /// Each 64 as a 4x4 matrix of runs of four, transposed: the lanes of a row take turns.
  SPARSP_HOST_DEVICE static constexpr int transposed(int index) {
    return index / 64 * 64 + index / 4 % 4 * 16 + index / 16 % 4 * 4 + index % 4;
  }

 private:
  /// Matrices of 8 columns by 16 depths, as both ldmatrix and wgmma read them. Columns are dealt
  /// so that a lane's sums are of 16 consecutive ones in each 64. Its softmax weights are then the
  /// next product's left operand as they are.
  SPARSP_HOST_DEVICE static constexpr int right_operand(int column, int depth, int depths) {
    const int matrix = (column / 64 * 8 + column % 16 / 2) * (depths / 16) + depth / 16;
    return matrix * 128 + (column % 64 / 16 * 2 + column % 2) * 16 + depth % 16;
  }
};

/// PackTiles for 8-bit tiles: splits rows of all heads, and normalises, rotates and quantises them.
struct PackInt8Tiles {
  Matrix input;  ///< [blocks * block_size, heads * head_size], in rows aligned to 16 bytes.
  TileRole role = TileRole::query;
  Int8TileFormat format;
  void* tiles = nullptr;
  const std::int32_t* destinations = nullptr;  ///< [block][head]: a tile index.
  int destination_offset = 0;                  ///< 1 puts values behind their keys.
  /// If set, [block]: how many rows are real, at least 1. The others count as zeros, so that they
  /// change no scale and no mean.
  const std::int32_t* lengths = nullptr;
  HeadNorm norm{};
  const float* rotation = nullptr;  ///< If set, [row][head_size / 2][cosine, sine].
  float* workspace = nullptr;       ///< One value a row, for a norm over the whole row.
  /// If set, [blocks, heads * head_size]: each block's moments by channel, taken just before the
  /// Hadamard rotation. They lie apart because a block's summary travels where the block does not.
  Matrix means{};
  Matrix variances{};
  /// The length of a row of `destinations`, if the input holds only some of the heads.
  int destination_stride = static_cast<int>(input.columns / format.head_size);
  int pair_distance = 0;  ///< As in PackTiles.

  [[nodiscard]] SPARSP_HOST_DEVICE std::byte* tile(int block, int head) const {
    const int index = destinations[std::ptrdiff_t{block} * destination_stride + head];
    return static_cast<std::byte*>(tiles) + format.start_of(index + destination_offset);
  }
  [[nodiscard]] SPARSP_HOST_DEVICE int length(int block) const {
    return lengths != nullptr ? lengths[block] : format.block_size;
  }
  [[nodiscard]] SPARSP_HOST_DEVICE bool has_row_norm() const {
    return norm.weight != nullptr && !norm.is_per_head;
  }
};

/// A tile of finished rows that travels home in 8 bits.
struct OutputTile {
  std::int32_t int8_tile = 0;
  std::int32_t result_tile = 0;  ///< Where attention left it, on the rank that sends it.
  std::int32_t head = 0;         ///< These two are its place in the output, at its home.
  std::int32_t output_block = 0;
};

/// Rounds results to 8 bits for the wire, or with `output` set, restores them into that. The 8-bit
/// form is Hadamard-rotated rows in plain order, and then a scale for each, within tile_bytes().
struct ConvertInt8Tiles {
  TileArray tiles;
  const OutputTile* listed = nullptr;
  int count = 0;
  Matrix output{};  ///< [blocks * block_size, heads * head_size]

  [[nodiscard]] SPARSP_HOST_DEVICE std::int8_t* bytes_of(const OutputTile& tile) const {
    return static_cast<std::int8_t*>(tiles.int8_inputs) +
           Int8TileFormat{tiles.block_size, tiles.head_size}.start_of(tile.int8_tile);
  }
};

/// SparseAttention on 8-bit tiles. `sparse.key_tiles` are 8-bit tiles too, and `sparse.tiles` holds
/// only partial results, which MergeTiles joins as it does any others.
///
/// Each block's softmax weights are rounded to bytes against the row's largest in that block. So a
/// block's share of the result does not depend on which blocks came before it.
struct Int8Attention {
  const void* query_tiles = nullptr;
  SparseAttention sparse;

  [[nodiscard]] constexpr Int8TileFormat format() const {
    return {sparse.tiles.block_size, sparse.tiles.head_size};
  }
};

}  // namespace sparsp::kernels
