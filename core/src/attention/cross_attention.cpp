#include "attention/cross_attention.hpp"

#include <numeric>

#include "support/numbers.hpp"

namespace sparsp {

CrossAttention::CrossAttention(Device& device, const kernels::TileArray& tile_shape, int heads,
                               int query_blocks, int layers, int keys, int last_key_copies)
    : device_(device),
      shape_(tile_shape),
      key_blocks_(ceil_div(keys, tile_shape.block_size)),
      task_count_(query_blocks * heads),
      layer_bytes_(2 * tile_shape.tile_bytes() * heads * key_blocks_),
      keys_and_values_(device.allocate(layers * layer_bytes_)) {
  std::vector<int> lengths(key_blocks_, shape_.block_size);
  lengths.back() = keys - (key_blocks_ - 1) * shape_.block_size;
  RankSchedule layout = resting_layout(heads, lengths);
  for (int head = 0; head < heads; ++head) {
    layout.keys[head].back().last_key_copies = static_cast<std::int16_t>(last_key_copies);
  }
  std::vector<std::int32_t> query_places(task_count_);
  std::iota(query_places.begin(), query_places.end(), 0);
  std::vector<kernels::AttentionTask> tasks;
  tasks.reserve(query_places.size());
  for (const int tile : query_places) {
    tasks.push_back({.query_tile = tile, .head = tile % heads, .output_block = tile / heads});
  }
  query_places_ = device.upload_table(query_places);
  key_places_ = device.upload_table(layout.key_tiles.values());
  keys_ = device.upload_table(layout.keys.values());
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
  keys.pack(device_, key_tiles(layer), key_places_.data());
  values.pack(device_, key_tiles(layer), key_places_.data(), 1);
}

void CrossAttention::attend(int layer, const HeadRows& queries, const Matrix& scratch,
                            const Matrix& output) {
  queries.pack(device_, tiles_at(scratch.data), query_places_.data());
  device_.kernels().attend({tiles_at(scratch.data), key_tiles(layer).data, output,
                            tasks_.as<kernels::AttentionTask>(), task_count_,
                            keys_.as<kernels::KeyBlock>(), key_blocks_, mask_.as<std::uint64_t>(),
                            mask_.as<std::uint64_t>(), ceil_div(key_blocks_, 64)});
}

}  // namespace sparsp
