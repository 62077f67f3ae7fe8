#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/block_selection.hpp"
#include "kernels/summaries.hpp"

// The guard computes sampled query rows exactly, and what they would be under each of a few
// budgets. Each head then takes the least budget whose error is within the limit.

namespace sparsp::kernels {

constexpr int kBudgets = 8;

/// How many blocks a row keeps, rising. The last keeps all.
struct Budgets {
  std::int32_t counts[kBudgets];  // NOLINT(modernize-avoid-c-arrays): device code reads it
};

/// Copies query rows out of their tiles. 8-bit ones lose their Hadamard rotation.
struct ReadQueries {
  TileArray tiles;
  const std::int32_t* rows = nullptr;  ///< Counted through the whole tile array.
  Matrix output;                       ///< [rows, head_size]
};

/// For each sample, head and block: the first budget under which SelectBlocks would keep it.
struct FindBudgets {
  BlockScores scored;
  const std::int32_t* sample_rows = nullptr;  ///< [sample]: the row of its block.
  int samples = 0;
  Budgets budgets{};
  std::uint8_t* first_budgets = nullptr;  ///< [sample][head][column]
};

/// Samples' softmax over some of the blocks, under each budget, before its division.
struct SampleSums {
  static constexpr int kTotals = kBudgets + 1;

  Matrix values;            ///< [head][sample][budget], rows of head_size.
  float* totals = nullptr;  ///< [head][sample]: of each budget, then the base-2 logit of weight 1.
};

/// Adds up the samples' attention over a rank's own blocks, for some of the heads.
struct SumSamples {
  /// Partial results [head][own block], with a row for each sample, from `first_head` on.
  TileArray probes;
  int first_head = 0;
  int head_count = 0;
  Matrix samples;                               ///< [samples, heads * head_size]
  Matrix shifts;                                ///< Likewise: Cq.
  Moments moments;                              ///< Of the own blocks.
  const std::int32_t* lengths = nullptr;        ///< [own block]
  const std::uint8_t* first_budgets = nullptr;  ///< FindBudgets', from the first own column on.
  int blocks = 0;
  SampleSums sums;  ///< Of all heads.
};

/// Sums of squares over a head's samples.
struct SampleErrors {
  float exact = 0;
  // NOLINTBEGIN(modernize-avoid-c-arrays): device code reads them
  float errors[kBudgets] = {};
  float squared_errors[kBudgets] = {};  ///< Each sample's term of `errors`, squared again.
  // NOLINTEND(modernize-avoid-c-arrays)
};

/// Joins the ranks' sums, and gives each head its budget.
struct ChooseBudgets {
  SampleSums sums;  ///< [part], with `part_stride` heads in each.
  int parts = 0;
  int part_stride = 0;
  int heads = 0;
  int samples = 0;
  Budgets budgets{};
  float limit = 0;              ///< Infinity pins the first budget.
  Verdict* verdicts = nullptr;  ///< [head]

  /// A few rows can hold most of the error, and few of those are sampled. So a budget must pass
  /// with a margin, as must all above it: its standard error, or if that is more, what one row lost
  /// under smaller budgets. Where such rows have just begun to pass, unsampled ones still fail.
  [[nodiscard]] SPARSP_HOST_DEVICE Verdict judge(const SampleErrors& sum) const {
    constexpr float kFadingPerBudget = 0.5F;
    const float exact = sum.exact + 1e-30F;
    int chosen = 0;
    float unseen = 0;
    for (int budget = 0; budget < kBudgets - 1; ++budget) {
      const float error = sum.errors[budget];
      const float squared = sum.squared_errors[budget];
      const float deviation =
          sqrtf(fmaxf(squared - error * error / static_cast<float>(samples), 0));
      if (sqrtf((error + fmaxf(deviation, unseen)) / exact) > limit) chosen = budget + 1;
      unseen = fmaxf(kFadingPerBudget * unseen, squared / (error + 1e-30F));
    }
    return {budgets.counts[chosen], sqrtf(sum.errors[chosen] / exact)};
  }
};

}  // namespace sparsp::kernels
