#pragma once

#include "attention/layer_work.hpp"

namespace sparsp {

/// Dense attention from a rank's own tokens to a short sequence that every rank holds whole.
/// It is never in 8 bits: memory bounds its time, and a padding key can outweigh all others.
class CrossAttention {
 public:
  /// The last of the `keys` rows stands for `last_key_copies` identical ones. Each of `layers` has
  /// its own keys and values.
  CrossAttention(Device& device, const kernels::TileArray& tile_shape, int heads, int query_blocks,
                 int layers, int keys, int last_key_copies);

  /// The rows to give set_keys(): the keys, padded to whole blocks with finite rows.
  [[nodiscard]] int padded_keys() const { return key_blocks_ * shape_.block_size; }

  void set_keys(int layer, const HeadRows& keys, const HeadRows& values);
  /// Takes up to `query_blocks` blocks. `scratch` is overwritten, and must be as large as the
  /// queries.
  void attend(int layer, const HeadRows& queries, const Matrix& scratch, const Matrix& output);

 private:
  [[nodiscard]] kernels::TileArray tiles_at(void* data) const;
  [[nodiscard]] kernels::TileArray key_tiles(int layer) const;

  Device& device_;
  kernels::TileArray shape_;
  int heads_;
  int key_blocks_;
  std::size_t layer_bytes_;
  Buffer keys_and_values_;
  Buffer query_places_, key_places_, keys_, tasks_, mask_;
};

}  // namespace sparsp
