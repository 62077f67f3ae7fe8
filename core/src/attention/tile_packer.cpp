#include "attention/tile_packer.hpp"

namespace sparsp {

using kernels::TileRole;

void TilePacker::pack(TileRole role, const HeadRows& input, std::int64_t first_row,
                      int first_head) const {
  const auto pack_part = [&](Rows rows, const float* norm_weight) {
    if (rows.count == 0) return;
    HeadRows part = input.part(rows);
    part.norm.weight = norm_weight;
    const std::int64_t block = (first_row + rows.first) / tiles.block_size;
    const std::int32_t* destinations =
        (role == TileRole::query ? query_tiles : key_tiles) + block * heads + first_head;
    const int offset = role == TileRole::value ? 1 : 0;
    const auto moment_of = [&](TileRole owner, const Matrix& all) {
      if (role != owner || !all) return Matrix();
      return all.row_range(block, rows.count / tiles.block_size)
          .column_range(std::int64_t{first_head} * tiles.head_size, part.rows.columns);
    };
    const Matrix means = role == TileRole::key ? moment_of(role, moments.mean_keys)
                                               : moment_of(TileRole::value, moments.mean_values);
    const Matrix variances = moment_of(TileRole::key, moments.key_variances);
    if (tiles.int8_inputs == nullptr) {
      device.kernels().pack_tiles({.input = part.rows,
                                   .tiles = tiles,
                                   .destinations = destinations,
                                   .destination_offset = offset,
                                   .norm = part.norm,
                                   .rotation = part.rotation.floats(),
                                   .destination_stride = heads,
                                   .pair_distance = part.pair_distance});
      if (means) {
        device.kernels().launch(kernels::MeasureTiles{tiles, destinations, offset, heads,
                                                      block_lengths + block, means, variances});
      }
      return;
    }
    // A query has a scale of its own, so the rows that fill its block do no harm.
    device.kernels().launch(
        kernels::PackInt8Tiles{.input = part.rows,
                               .role = role,
                               .format = {tiles.block_size, tiles.head_size},
                               .tiles = tiles.int8_inputs,
                               .destinations = destinations,
                               .destination_offset = offset,
                               .lengths = role == TileRole::query ? nullptr : block_lengths + block,
                               .norm = part.norm,
                               .rotation = part.rotation.floats(),
                               .workspace = tiles.row_workspace,
                               .means = means,
                               .variances = variances,
                               .destination_stride = heads,
                               .pair_distance = part.pair_distance});
  };
  const std::int64_t count = input.rows.rows;
  const std::int64_t split = input.text_norm_weight != nullptr
                                 ? std::clamp<std::int64_t>(input.first_text_row, 0, count)
                                 : count;
  pack_part({0, split}, input.norm.weight);
  pack_part({split, count - split}, input.text_norm_weight);
}

}  // namespace sparsp
