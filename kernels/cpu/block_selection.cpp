#include "kernels/cpu/block_selection.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/cpu/vector_math.hpp"
#include "kernels/int8_tiles.hpp"

namespace sparsp::kernels::cpu {
namespace {

void calibrate_head(const CalibrateLevels& args, std::int64_t head) {
  std::array<std::uint32_t, kGapLevels> mass_at{};
  std::vector<float> masses(args.blocks);
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    const std::span scores(args.scores + (sample * args.heads + head) * args.blocks, args.blocks);
    for (std::int64_t b = 0; b < args.blocks; ++b) {
      masses[b] = args.log_sums[(b * args.heads + head) * kSamples + sample];
    }
    const float largest = std::ranges::max(masses);
    for (float& mass : masses) mass = std::exp2(mass - largest);
    const double scale = kWholeMass / std::accumulate(masses.begin(), masses.end(), 0.0);
    const float best = std::ranges::max(scores);
    for (int b = 0; b < args.blocks; ++b) {
      const int level =
          args.always_keeps(static_cast<int>(sample), b) ? 0 : gap_level(best - scores[b]);
      mass_at[level] += static_cast<std::uint32_t>(std::lround(masses[b] * scale));
    }
  }
  int level = 0;
  std::uint32_t kept = mass_at[0];
  const auto wanted = static_cast<std::uint32_t>(args.target * kWholeMass * kSamples);
  while (kept < wanted && level + 1 < kGapLevels) kept += mass_at[++level];
  args.levels[head] = level;
  args.kept_mass[head] = static_cast<float>(kept) / (kWholeMass * kSamples);
}

void load_input_row(const TileArray& tiles, const RowRange& range, int row,
                    std::span<float> values) {
  if (tiles.int8_inputs == nullptr) {
    load_row(tiles.tile(0), range.first + row, values.data());
    return;
  }
  const Int8TileFormat format{tiles.block_size, tiles.head_size};
  const auto* tile = static_cast<const std::int8_t*>(tiles.int8_inputs) +
                     format.start_of(range.first / tiles.block_size);
  for (int c = 0; c < tiles.head_size; ++c) {
    values[c] = range.is_keys
                    ? format.mean_key(tile, c)
                    : format.value(tile, TileRole::query, range.first % tiles.block_size + row, c);
  }
}

float widest_kept_gap(const SelectBlocks& args, std::vector<float> gaps) {
  std::ranges::sort(gaps);
  if (args.selection == Selection::top_k) return gaps[std::min(args.top_count(), args.blocks) - 1];
  double missing = 0;
  for (const float gap : gaps) missing += args.amount * std::exp(-double{gap});
  for (const float gap : gaps) {
    missing -= std::exp(-double{gap});
    if (missing <= 0) return gap;
  }
  return gaps.back();
}

}  // namespace

void average_rows(const AverageRows& args) {
  const int width = args.tiles.head_size;
#pragma omp parallel for
  for (int index = 0; index < args.range_count; ++index) {
    const RowRange& range = args.ranges[index];
    float* mean = args.output + std::int64_t{range.output_row} * width;
    std::fill_n(mean, width, 0.0F);
    std::vector<float> values(width);
    for (int row = 0; row < range.count; ++row) {
      load_input_row(args.tiles, range, row, values);
      for (int c = 0; c < width; ++c) mean[c] += values[c];
    }
    for (int c = 0; c < width; ++c) mean[c] /= static_cast<float>(range.count);
  }
}

void calibrate_levels(const CalibrateLevels& args) {
#pragma omp parallel for
  for (int head = 0; head < args.heads; ++head) calibrate_head(args, head);
}

void select_blocks(const SelectBlocks& args) {
#pragma omp parallel for
  for (int index = 0; index < args.rows * args.heads; ++index) {
    const std::span scores(args.scores + std::int64_t{index} * args.blocks, args.blocks);
    const float best = std::ranges::max(scores);
    std::vector<float> gaps(args.blocks);
    // A NaN would break the sort's ordering; the run stops at the end of the step anyway.
    std::ranges::transform(scores, gaps.begin(),
                           [&](float s) { return std::fmax(best - s, 0.0F); });
    const bool by_level = args.selection == Selection::by_level;
    const float widest = by_level ? 0 : widest_kept_gap(args, gaps);
    std::uint64_t* words = args.mask + std::int64_t{index} * args.row_words;
    std::fill_n(words, args.row_words, 0);
    for (int block = 0; block < args.blocks; ++block) {
      const int column = args.column_of_block[block];
      const bool keep = by_level ? gap_level(gaps[column]) <= args.levels[index % args.heads] ||
                                       column == args.first_own_column + index / args.heads
                                 : gaps[column] <= widest;
      if (keep || args.involves_text(index / args.heads, column))
        words[block / 64] |= std::uint64_t{1} << (block % 64);
    }
  }
}

}  // namespace sparsp::kernels::cpu
