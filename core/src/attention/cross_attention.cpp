#include "attention/cross_attention.hpp"

#include <numeric>

#include "attention/tile_packer.hpp"
#include "sparsp/mask.hpp"
#include "support/numbers.hpp"
#include "support/table.hpp"

namespace sparsp {

CrossAttention::CrossAttention(Device& device, const kernels::TileArray& tile_shape, int heads,
                               int query_blocks, int layers, int keys, int last_key_copies)
    : device_(device),
      shape_(tile_shape),
      heads_(heads),
      key_blocks_(ceil_div(keys, tile_shape.block_size)),
      layer_bytes_(2 * tile_shape.tile_bytes() * heads * key_blocks_),
      keys_and_values_(device.allocate(layers * layer_bytes_)) {
  Table<std::int32_t> key_places(key_blocks_, heads);
  Table<kernels::KeyBlock> key_table(heads, key_blocks_);
  for (int head = 0; head < heads; ++head) {
    for (int block = 0; block < key_blocks_; ++block) {
      const int length = std::min(shape_.block_size, keys - block * shape_.block_size);
      key_places[block][head] = 2 * (head * key_blocks_ + block);
      key_table[head][block] = {key_places[block][head], static_cast<std::int16_t>(length)};
    }
    key_table[head].back().last_key_copies = static_cast<std::int16_t>(last_key_copies);
  }
  std::vector<std::int32_t> query_places(std::size_t{1} * query_blocks * heads);
  std::iota(query_places.begin(), query_places.end(), 0);
  std::vector<kernels::AttentionTask> tasks;
  tasks.reserve(query_places.size());
  for (const int tile : query_places) {
    tasks.push_back({.query_tile = tile, .head = tile % heads, .output_block = tile / heads});
  }
  query_places_ = device.upload_table(query_places);
  key_places_ = device.upload_table(key_places.values());
  keys_ = device.upload_table(key_table.values());
  tasks_ = device.upload_table(tasks);
  mask_ = device.upload_table(BlockMask::dense(key_blocks_).words());
}

kernels::TileArray CrossAttention::tiles_at(void* data) const {
  return {data, shape_.type, shape_.block_size, shape_.head_size};
}

kernels::TileArray CrossAttention::key_tiles(int layer) const {
  return tiles_at(keys_and_values_.data() + layer * layer_bytes_);
}

void CrossAttention::set_keys(int layer, const HeadRows& keys, const HeadRows& values) {
  const TilePacker packer{.device = device_,
                          .tiles = {key_tiles(layer)},
                          .heads = heads_,
                          .key_tiles = key_places_.as<std::int32_t>()};
  packer.pack(kernels::TileRole::key, keys);
  packer.pack(kernels::TileRole::value, values);
}

void CrossAttention::attend(int layer, const HeadRows& queries, const Matrix& scratch,
                            const Matrix& output) {
  const TilePacker packer{.device = device_,
                          .tiles = {tiles_at(scratch.data)},
                          .heads = heads_,
                          .query_tiles = query_places_.as<std::int32_t>()};
  packer.pack(kernels::TileRole::query, queries);
  const auto task_count =
      static_cast<int>(output.rows / shape_.block_size * output.columns / shape_.head_size);
  device_.kernels().attend({tiles_at(scratch.data), key_tiles(layer).data, output,
                            tasks_.as<kernels::AttentionTask>(), task_count,
                            keys_.as<kernels::KeyBlock>(), key_blocks_, mask_.as<std::uint64_t>(),
                            mask_.as<std::uint64_t>(), ceil_div(key_blocks_, 64)});
}

}  // namespace sparsp
