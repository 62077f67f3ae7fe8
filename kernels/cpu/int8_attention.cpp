#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/int8_rounding.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace sparsp::kernels::cpu {
namespace {

using Integers = std::array<std::int16_t, kLargestSide>;

/// A tile in plain order: one line for each token, or for values each channel.
struct PlainTile {
  std::vector<Integers> lines{kLargestSide};
  std::array<float, kLargestSide> scales{};
  Integers mean{};
  float mean_scale = 0;

  void read(const void* tiles, int index, Int8TileFormat format, TileRole role) {
    const auto* tile = static_cast<const std::int8_t*>(tiles) + format.start_of(index);
    const auto integer = [&](int offset) { return static_cast<std::int16_t>(tile[offset]); };
    const bool is_transposed = role == TileRole::value;
    for (int token = 0; token < format.block_size; ++token) {
      for (int c = 0; c < format.head_size; ++c)
        (is_transposed ? lines[c][token] : lines[token][c]) =
            integer(format.element(role, token, c));
    }
    for (int line = 0; line < (is_transposed ? format.head_size : format.block_size); ++line)
      std::memcpy(&scales[line], tile + format.scale(role, line, line), sizeof(float));
    if (role != TileRole::key) return;
    for (int c = 0; c < format.head_size; ++c) mean[c] = integer(format.key_mean(c));
    std::memcpy(&mean_scale, tile + format.key_mean_scale(), sizeof(float));
  }
};

/// One query's softmax so far, relative to exp2(reference).
struct RunningRow {
  float reference = kNoLogit;
  float total = 0;
  std::array<float, kLargestSide> result{};

  /// Returns the factor for weights that are relative to exp2(logit).
  float follow(float logit) {
    if (logit > reference) {
      const float rescale = std::exp2(reference - logit);
      for (float& value : result) value *= rescale;
      total *= rescale;
      reference = logit;
    }
    return std::exp2(logit - reference);
  }
};

class Int8Task {
 public:
  Int8Task(const Int8Attention& args, const AttentionTask& task)
      : args_(args.sparse), task_(task), format_(args.format()), rows_(format_.block_size) {
    queries_.read(args.query_tiles, task.query_tile, format_, TileRole::query);
    for (int q = 0; task.resume_tile >= 0 && q < format_.block_size; ++q) {
      RunningRow& row = rows_[q];
      load_row(args_.tiles.tile(task.resume_tile), q, row.result.data());
      row.reference = std::max(log_sum(task.resume_tile, q), kNoLogit);
      row.total = row.reference > kNoLogit ? 1 : 0;
    }
  }

  void add(KeyBlock block) {
    keys_.read(args_.key_tiles, block.tile, format_, TileRole::key);
    values_.read(args_.key_tiles, block.tile + 1, format_, TileRole::value);
    for (int q = 0; q < format_.block_size; ++q) {
      RunningRow& row = rows_[q];
      Integers weights{};
      const float factor = row.follow(weigh(q, block, weights)) / Int8TileFormat::kLargestWeight;
      int total = 0;
      for (const int weight : weights) total += weight;
      row.total += factor * static_cast<float>(total);
      for (int c = 0; c < format_.head_size; ++c) {
        const int sum = dot_integers(weights.data(), values_.lines[c].data(), format_.block_size);
        row.result[c] += static_cast<float>(sum) * factor * values_.scales[c];
      }
    }
  }

  void finish() {
    const std::int64_t width = format_.head_size;
    const std::int64_t height = format_.block_size;
    const Matrix output = task_.result_tile >= 0
                              ? args_.tiles.tile(task_.result_tile)
                              : args_.output.column_range(task_.head * width, width)
                                    .row_range(task_.output_block * height, height);
    for (int q = 0; q < height; ++q) {
      RunningRow& row = rows_[q];
      for (float& value : row.result) value = row.total == 0 ? 0 : value / row.total;
      store_row(row.result.data(), output, q);
      if (task_.result_tile >= 0)
        log_sum(task_.result_tile, q) = row.reference + std::log2(row.total);
    }
  }

 private:
  [[nodiscard]] float& log_sum(std::ptrdiff_t tile, int row) const {
    return args_.tiles.log_sums[tile * format_.block_size + row];
  }

  /// Returns the base-2 logit that the largest weight stands for.
  float weigh(int q, KeyBlock block, Integers& weights) const {
    const float scale =
        queries_.scales[q] * kLog2E / std::sqrt(static_cast<float>(format_.head_size));
    const auto logit = [&](const Integers& key, float key_scale) {
      return static_cast<float>(
                 dot_integers(queries_.lines[q].data(), key.data(), format_.head_size)) *
             (scale * key_scale);
    };
    std::array<float, kLargestSide> logits{};
    for (int k = 0; k < block.length; ++k) logits[k] = logit(keys_.lines[k], keys_.scales[k]);
    logits[block.length - 1] += std::log2(static_cast<float>(block.last_key_copies));
    const float largest = *std::max_element(logits.begin(), logits.begin() + block.length);
    for (int k = 0; k < block.length; ++k)
      weights[k] = round_to_byte(Int8TileFormat::kLargestWeight * exp2_fast(logits[k] - largest));
    return largest + logit(keys_.mean, keys_.mean_scale);
  }

  const SparseAttention& args_;
  const AttentionTask& task_;
  Int8TileFormat format_;
  std::vector<RunningRow> rows_;
  PlainTile queries_;
  PlainTile keys_;
  PlainTile values_;
};

}  // namespace

void attend_int8(const Int8Attention& args) {
  const SparseAttention& sparse = args.sparse;
#pragma omp parallel for schedule(dynamic)
  for (int index = 0; index < sparse.task_count; ++index) {
    const AttentionTask& task = sparse.tasks[index];
    const KeyBlock* keys = sparse.keys + std::ptrdiff_t{task.head} * sparse.key_blocks;
    Int8Task work(args, task);
    for (std::ptrdiff_t word = 0; word < sparse.row_words; ++word) {
      std::uint64_t bits =
          sparse.mask[std::ptrdiff_t{task.mask_row} * sparse.row_words + word] &
          sparse.filters[std::ptrdiff_t{task.filter_row} * sparse.row_words + word];
      for (; bits != 0; bits &= bits - 1) work.add(keys[word * 64 + std::countr_zero(bits)]);
    }
    work.finish();
  }
}

}  // namespace sparsp::kernels::cpu
