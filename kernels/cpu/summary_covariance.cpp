#include <array>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/summaries.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace sparsp::kernels::cpu {
namespace {

using Channels = std::array<float, kLargestSide>;

/// A token's key or value, less its block's mean. 8-bit keys lie so, and stay rotated.
Channels deviation(const TileArray& tiles, int key_tile, TileRole role, int token,
                   const Channels& mean) {
  const int index = key_tile + (role == TileRole::value ? 1 : 0);
  Channels row{};
  if (tiles.int8_inputs == nullptr) {
    load_row(tiles.tile(index), token, row.data());
    for (int c = 0; c < tiles.head_size; ++c) row[c] -= mean[c];
    return row;
  }
  const Int8TileFormat format{tiles.block_size, tiles.head_size};
  const auto* tile = static_cast<const std::int8_t*>(tiles.int8_inputs) + format.start_of(index);
  for (int c = 0; c < tiles.head_size; ++c) {
    row[c] = format.value(tile, role, token, c) -
             (role == TileRole::key ? format.mean_key(tile, c) : mean[c]);
  }
  return row;
}

}  // namespace

void measure_covariance(const MeasureCovariance& args) {
  const std::int64_t size = args.tiles.head_size;
#pragma omp parallel for
  for (std::int64_t head = 0; head < args.output.columns / size; ++head) {
    std::vector<Channels> sums(size);
    for (int block = 0; block < args.blocks; ++block) {
      const KeyBlock keys = args.keys[head * args.moments.mean_keys.rows + block];
      Channels mean_key{};
      Channels mean_value{};
      load_row(args.moments.mean_keys.column_range(head * size, size), block, mean_key.data());
      load_row(args.moments.mean_values.column_range(head * size, size), block, mean_value.data());
      for (int token = 0; token < keys.length; ++token) {
        const Channels key = deviation(args.tiles, keys.tile, TileRole::key, token, mean_key);
        const Channels value = deviation(args.tiles, keys.tile, TileRole::value, token, mean_value);
        for (int row = 0; row < size; ++row) {
#pragma omp simd
          for (int c = 0; c < size; ++c) sums[row][c] += value[row] * key[c];
        }
      }
    }
    for (int row = 0; row < size; ++row) {
      for (float& sum : sums[row]) sum *= args.scale;
      if (args.tiles.int8_inputs != nullptr) undo_hadamard(std::span(sums[row]).first(size));
      store_row(sums[row].data(), args.output.column_range(head * size, size), row);
    }
  }
}

}  // namespace sparsp::kernels::cpu
