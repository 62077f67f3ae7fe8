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

void measure_head(const MeasureKeptMass& args, std::int64_t head) {
  std::vector<std::uint32_t> kept(args.candidates);
  std::vector<float> masses(args.blocks);
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    for (std::int64_t b = 0; b < args.blocks; ++b) {
      masses[b] = args.log_sums[(b * args.heads + head) * kSamples + sample];
    }
    const float largest = std::ranges::max(masses);
    for (float& mass : masses) mass = std::exp2(mass - largest);
    const double scale = kWholeMass / std::accumulate(masses.begin(), masses.end(), 0.0);
    for (std::int64_t slot = 0; slot < args.candidates; ++slot) {
      const std::uint8_t* is_kept = args.is_kept + (slot * kSamples + sample) * args.blocks;
      for (int b = 0; b < args.blocks; ++b)
        kept[slot] += is_kept[b] * static_cast<std::uint32_t>(std::lround(masses[b] * scale));
    }
  }
  for (std::int64_t slot = 0; slot < args.candidates; ++slot)
    args.kept_mass[slot * args.heads + head] =
        static_cast<float>(kept[slot]) / (kWholeMass * kSamples);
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

/// How far each score of a row falls short of its best.
struct Gaps {
  Gaps(const BlockScores& scored, int row, int head) : by_column(scored.blocks) {
    const std::span scores(scored.of(row, head), scored.blocks);
    const float best = std::ranges::max(scores);
    // A NaN would break the sort's ordering; the run stops at the end of the step anyway.
    std::ranges::transform(scores, by_column.begin(),
                           [&](float s) { return std::fmax(best - s, 0.0F); });
    std::ranges::sort(sorted = by_column);
  }

  [[nodiscard]] float widest_of(std::size_t count) const {
    return sorted[std::min(count, sorted.size()) - 1];
  }

  [[nodiscard]] float widest_for_mass(float share) const {
    double missing = 0;
    for (const float gap : sorted) missing += share * std::exp(-double{gap});
    for (const float gap : sorted) {
      missing -= std::exp(-double{gap});
      if (missing <= 0) return gap;
    }
    return sorted.back();
  }

  std::vector<float> by_column;
  std::vector<float> sorted;
};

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

void measure_kept_mass(const MeasureKeptMass& args) {
#pragma omp parallel for
  for (int head = 0; head < args.heads; ++head) measure_head(args, head);
}

void select_blocks(const SelectBlocks& args) {
  const BlockScores& scored = args.scored;
#pragma omp parallel for
  for (int index = 0; index < scored.rows * scored.heads; ++index) {
    const int row = index / scored.heads;
    const int head = index % scored.heads;
    const Gaps gaps(scored, row, head);
    const float widest = args.selection == Selection::top_k ? gaps.widest_of(args.count_for(head))
                                                            : gaps.widest_for_mass(args.amount);
    std::uint64_t* words = args.mask + std::int64_t{index} * args.row_words;
    std::fill_n(words, args.row_words, 0);
    for (int block = 0; block < scored.blocks; ++block) {
      if (gaps.by_column[scored.column_of_block[block]] <= widest || scored.is_exact(row, block))
        words[block / 64] |= std::uint64_t{1} << (block % 64);
    }
  }
}

void find_budgets(const FindBudgets& args) {
  const BlockScores& scored = args.scored;
#pragma omp parallel for
  for (int index = 0; index < args.samples * scored.heads; ++index) {
    const int row = args.sample_rows[index / scored.heads];
    const Gaps gaps(scored, row, index % scored.heads);
    for (int block = 0; block < scored.blocks; ++block) {
      const int column = scored.column_of_block[block];
      const auto too_small = std::ranges::count_if(args.budgets.counts, [&](int count) {
        return gaps.by_column[column] > gaps.widest_of(count);
      });
      args.first_budgets[std::int64_t{index} * scored.blocks + column] =
          static_cast<std::uint8_t>(scored.is_exact(row, block) ? 0 : too_small);
    }
  }
}

}  // namespace sparsp::kernels::cpu
