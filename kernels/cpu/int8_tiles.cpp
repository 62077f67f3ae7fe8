#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/int8_rounding.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/vector_math.hpp"
#include "kernels/hadamard.hpp"

namespace sparsp::kernels::cpu {
namespace {

void flip_signs(std::span<float> row) {
  for (unsigned c = 0; c < row.size(); ++c) {
    if ((hadamard_signs(c / 8) >> c % 8 & 1U) != 0) row[c] = -row[c];
  }
}

/// Sylvester's matrix, not normalised.
void hadamard_transform(std::span<float> row) {
  for (std::size_t distance = 1; distance < row.size(); distance *= 2) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      if ((c & distance) != 0) continue;
      const float difference = row[c] - row[c + distance];
      row[c] += row[c + distance];
      row[c + distance] = difference;
    }
  }
}

void hadamard_rotate(std::span<float> row) {
  flip_signs(row);
  hadamard_transform(row);
}

/// Makes one 8-bit tile from one in fp32, which it uses up.
class TileQuantizer {
 public:
  TileQuantizer(const PackInt8Tiles& args, int block, int head, float* values)
      : format_(args.format),
        length_(args.length(block)),
        values_(values),
        tile_(args.tile(block, head)) {
    std::ranges::fill(rows(length_, format_.block_size - length_), 0.0F);
    std::fill_n(tile_, format_.tile_bytes(), std::byte{0});
  }

  template <typename Term>
  [[nodiscard]] std::vector<float> average(Term term) const {
    std::vector<float> means(format_.head_size);
    for (int token = 0; token < length_; ++token) {
      for (int c = 0; c < format_.head_size; ++c) means[c] += term(rows(token)[c], c);
    }
    for (float& mean : means) mean /= static_cast<float>(length_);
    return means;
  }

  void write_queries() const {
    for (int token = 0; token < format_.block_size; ++token) {
      hadamard_rotate(rows(token));
      write_rotated(TileRole::query, token, 1);
    }
  }

  void write_keys(std::vector<float> mean) const {
    hadamard_rotate(mean);
    const float step = step_of(mean);
    write(format_.key_mean_scale(), step * hadamard_scale(format_.head_size));
    for (int c = 0; c < format_.head_size; ++c) {
      const std::int8_t rounded = round_to_steps(mean[c], step);
      write(format_.key_mean(c), rounded);
      // Taking off the mean as it was rounded leaves no error of its own.
      mean[c] = static_cast<float>(rounded) * step;
    }
    for (int token = 0; token < length_; ++token) {
      hadamard_rotate(rows(token));
      for (int c = 0; c < format_.head_size; ++c) rows(token)[c] -= mean[c];
    }
    for (int first = 0; first < format_.block_size; first += Int8TileFormat::kKeyGroup)
      write_rotated(TileRole::key, first, Int8TileFormat::kKeyGroup);
  }

  void write_values() const {
    std::vector<float> column(format_.block_size);
    for (int c = 0; c < format_.head_size; ++c) {
      for (int token = 0; token < format_.block_size; ++token) column[token] = rows(token)[c];
      const float step = step_of(column);
      write(format_.scale(TileRole::value, 0, c), step);
      for (int token = 0; token < format_.block_size; ++token)
        write(format_.element(TileRole::value, token, c), round_to_steps(column[token], step));
    }
  }

 private:
  [[nodiscard]] std::span<float> rows(std::size_t first, std::size_t count = 1) const {
    return {values_ + first * format_.head_size, count * format_.head_size};
  }

  template <typename Value>
  void write(int offset, Value value) const {
    std::memcpy(tile_ + offset, &value, sizeof value);
  }

  /// Tokens that share a scale.
  void write_rotated(TileRole role, int first, int count) const {
    const float step = step_of(rows(first, count));
    write(format_.scale(role, first, 0), step * hadamard_scale(format_.head_size));
    for (int token = first; token < first + count; ++token) {
      for (int c = 0; c < format_.head_size; ++c)
        write(format_.element(role, token, c), round_to_steps(rows(token)[c], step));
    }
  }

  Int8TileFormat format_;
  int length_;
  float* values_;
  std::byte* tile_;
};

void quantize_tile(const PackInt8Tiles& args, int block, int head, float* values) {
  const TileQuantizer quantizer(args, block, head, values);
  const auto write_moment = [&](const std::vector<float>& moment, const Matrix& output) {
    store_row(moment.data(), output.column_range(head * std::ssize(moment), std::ssize(moment)),
              block);
  };
  const auto mean = quantizer.average([](float x, int) { return x; });
  if (args.means) write_moment(mean, args.means);
  if (args.variances) {
    write_moment(quantizer.average([&](float x, int c) { return (x - mean[c]) * (x - mean[c]); }),
                 args.variances);
  }
  if (args.role == TileRole::query) quantizer.write_queries();
  if (args.role == TileRole::key) quantizer.write_keys(mean);
  if (args.role == TileRole::value) quantizer.write_values();
}

}  // namespace

void pack_int8_tiles(const PackInt8Tiles& args) {
  const int block_size = args.format.block_size;
  const int heads = static_cast<int>(args.input.columns / args.format.head_size);
  std::vector<std::int32_t> in_order(heads);
  std::iota(in_order.begin(), in_order.end(), 0);
  std::vector<float> values(block_size * args.input.columns);
  const TileArray exact{
      .data = values.data(), .block_size = block_size, .head_size = args.format.head_size};
  for (int block = 0; block < args.input.rows / block_size; ++block) {
    const std::int64_t first = std::int64_t{block} * block_size;
    pack_tiles(
        {.input = args.input.row_range(first, block_size),
         .tiles = exact,
         .destinations = in_order.data(),
         .norm = args.norm,
         .rotation = args.rotation != nullptr ? args.rotation + first * exact.head_size : nullptr,
         .pair_distance = args.pair_distance});
#pragma omp parallel for
    for (int head = 0; head < heads; ++head)
      quantize_tile(args, block, head, exact.tile(head).floats());
  }
}

void read_query(const TileArray& tiles, int row, float* values) {
  if (tiles.int8_inputs == nullptr) {
    load_row(tiles.tile(0), row, values);
    return;
  }
  const Int8TileFormat format{tiles.block_size, tiles.head_size};
  const auto* tile =
      static_cast<const std::int8_t*>(tiles.int8_inputs) + format.start_of(row / tiles.block_size);
  for (int c = 0; c < tiles.head_size; ++c)
    values[c] = format.value(tile, TileRole::query, row % tiles.block_size, c);
  undo_hadamard(std::span(values, tiles.head_size));
}

void undo_hadamard(std::span<float> row) {
  for (float& value : row) value *= hadamard_scale(static_cast<int>(row.size()));
  hadamard_transform(row);
  flip_signs(row);
}

void convert_int8_tiles(const ConvertInt8Tiles& args) {
  const TileArray& tiles = args.tiles;
  const std::ptrdiff_t head_size = tiles.head_size;
#pragma omp parallel for
  for (int i = 0; i < args.count; ++i) {
    const OutputTile& listed = args.listed[i];
    const Matrix tile =
        args.output
            ? args.output.column_range(listed.head * head_size, head_size)
                  .row_range(std::int64_t{listed.output_block} * tiles.block_size, tiles.block_size)
            : tiles.tile(listed.result_tile);
    std::int8_t* bytes = args.bytes_of(listed);
    auto* scales = reinterpret_cast<float*>(bytes + tiles.block_size * head_size);
    std::vector<float> values(head_size);
    for (int row = 0; row < tiles.block_size; ++row, bytes += head_size) {
      if (args.output) {
        std::copy_n(bytes, head_size, values.begin());
        hadamard_transform(values);
        flip_signs(values);
        for (float& value : values) value *= scales[row] * hadamard_scale(tiles.head_size);
        store_row(values.data(), tile, row);
      } else {
        load_row(tile, row, values.data());
        hadamard_rotate(values);
        const float step = step_of(values);
        std::ranges::transform(values, bytes, [=](float x) { return round_to_steps(x, step); });
        scales[row] = step * hadamard_scale(tiles.head_size);
      }
    }
  }
}

}  // namespace sparsp::kernels::cpu
