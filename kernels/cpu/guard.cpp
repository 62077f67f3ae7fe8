#include "kernels/cpu/guard.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace sparsp::kernels::cpu {
namespace {

using HeadRow = std::array<float, kLargestSide>;

HeadRow head_row(const Matrix& matrix, std::int64_t row, std::int64_t head, std::int64_t size) {
  HeadRow values{};
  load_row(matrix.column_range(head * size, size), row, values.data());
  return values;
}

/// One sample's weighted values, and the sum of the weights.
struct WeightedSum {
  HeadRow values{};
  float total = 0;

  void add(float weight, const HeadRow& row, float row_total = 1) {
    for (int c = 0; c < kLargestSide; ++c) values[c] += weight * row[c];
    total += weight * row_total;
  }
  [[nodiscard]] float mean(int channel) const { return total == 0 ? 0 : values[channel] / total; }
};

float summary_logit(const SumSamples& args, const HeadRow& query, int head, int block) {
  const int size = args.probes.head_size;
  const HeadRow mean = head_row(args.moments.mean_keys, block, head, size);
  const HeadRow variance = head_row(args.moments.key_variances, block, head, size);
  float with_mean = 0;
  float spread = 0;
#pragma omp simd reduction(+ : with_mean, spread)
  for (int c = 0; c < size; ++c) {
    with_mean += query[c] * mean[c];
    spread += query[c] * query[c] * variance[c];
  }
  const auto width = static_cast<float>(size);
  return kLog2E * (with_mean / std::sqrt(width) + std::min(spread / (2 * width), kLargestSpread)) +
         std::log2(static_cast<float>(args.lengths[block]));
}

void sum_sample(const SumSamples& args, int head, std::int64_t sample) {
  const TileArray& probes = args.probes;
  const int size = probes.head_size;
  const std::int64_t own_blocks = args.moments.mean_keys.rows;
  const auto probe_of = [&](int block) {
    return ((head - args.first_head) * own_blocks + block) * probes.block_size + sample;
  };
  // No summary outweighs its block by more than exp(kLargestSpread), so this serves both.
  float reference = kNoLogit;
  for (int block = 0; block < own_blocks; ++block)
    reference = std::max(reference, probes.log_sums[probe_of(block)]);

  const HeadRow query = head_row(args.samples, sample, head, size);
  const HeadRow shift = head_row(args.shifts, sample, head, size);
  const std::uint8_t* first_budgets =
      args.first_budgets + (sample * (args.samples.columns / size) + head) * args.blocks;
  std::array<WeightedSum, kBudgets> sums;
  for (int block = 0; block < own_blocks; ++block) {
    // Tiny weights would only make slow denormals.
    const auto weight_of = [&](float logit) {
      return exp2_fast(std::max(logit - reference, -80.0F));
    };
    const float exact_weight = weight_of(probes.log_sums[probe_of(block)]);
    const float summary_weight = weight_of(summary_logit(args, query, head, block));
    const HeadRow exact = head_row(probes.tile(0), probe_of(block), 0, size);
    HeadRow summary = head_row(args.moments.mean_values, block, head, size);
    for (int c = 0; c < size; ++c) summary[c] += shift[c];
    for (int budget = 0; budget < kBudgets; ++budget) {
      budget >= int{first_budgets[block]} ? sums[budget].add(exact_weight, exact)
                                          : sums[budget].add(summary_weight, summary);
    }
  }
  const std::int64_t index = head * args.samples.rows + sample;
  float* totals = args.sums.totals + index * SampleSums::kTotals;
  for (int budget = 0; budget < kBudgets; ++budget) {
    store_row(sums[budget].values.data(), args.sums.values, index * kBudgets + budget);
    totals[budget] = sums[budget].total;
  }
  totals[kBudgets] = reference;
}

void add_errors(const ChooseBudgets& args, std::int64_t head, int sample, SampleErrors& errors) {
  const std::int64_t size = args.sums.values.columns;
  const auto index_of = [&](std::int64_t part) {
    return (part * args.part_stride + head) * args.samples + sample;
  };
  const auto totals_of = [&](int part) {
    return args.sums.totals + index_of(part) * SampleSums::kTotals;
  };
  float reference = kNoLogit;
  for (int part = 0; part < args.parts; ++part)
    reference = std::max(reference, totals_of(part)[kBudgets]);
  std::array<WeightedSum, kBudgets> sums;
  for (int part = 0; part < args.parts; ++part) {
    const float weight = exp2_fast(totals_of(part)[kBudgets] - reference);
    for (int budget = 0; budget < kBudgets; ++budget) {
      sums[budget].add(weight,
                       head_row(args.sums.values, index_of(part) * kBudgets + budget, 0, size),
                       totals_of(part)[budget]);
    }
  }
  const WeightedSum& exact = sums.back();
  for (int c = 0; c < size; ++c) errors.exact += exact.mean(c) * exact.mean(c);
  for (int budget = 0; budget < kBudgets; ++budget) {
    float error = 0;
    for (int c = 0; c < size; ++c) {
      const float difference = sums[budget].mean(c) - exact.mean(c);
      error += difference * difference;
    }
    errors.errors[budget] += error;
    errors.squared_errors[budget] += error * error;
  }
}

}  // namespace

void read_queries(const ReadQueries& args) {
  HeadRow query{};
  for (std::int64_t row = 0; row < args.output.rows; ++row) {
    read_query(args.tiles, args.rows[row], query.data());
    store_row(query.data(), args.output, row);
  }
}

void sum_samples(const SumSamples& args) {
  const auto samples = static_cast<int>(args.samples.rows);
#pragma omp parallel for
  for (int index = 0; index < args.head_count * samples; ++index)
    sum_sample(args, args.first_head + index / samples, index % samples);
}

void choose_budgets(const ChooseBudgets& args) {
#pragma omp parallel for
  for (int head = 0; head < args.heads; ++head) {
    SampleErrors errors;
    for (int sample = 0; sample < args.samples; ++sample) add_errors(args, head, sample, errors);
    args.verdicts[head] = args.judge(errors);
  }
}

}  // namespace sparsp::kernels::cpu
