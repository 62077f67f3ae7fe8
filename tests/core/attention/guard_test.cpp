#include <gmock/gmock.h>

#include "plan/direct_plans.hpp"
#include "tests/core/attention/attention_problem.hpp"

namespace sparsp::testing {
namespace {

constexpr int kGuardedBlocks = 20;

/// The rule of docs/sparsity.md in fp64, for one head.
class SummaryReference {
 public:
  SummaryReference(const AttentionProblem& problem, int head) : problem_(problem), head_(head) {
    for (int block = 0; block < blocks(); ++block) {
      const int count = problem.lengths[block];
      std::vector<Channel>& channels = summaries_.emplace_back(size());
      for (int i = 0; i < count * size(); ++i) {
        const std::int64_t at = problem.at(head, block, i / size()) + i % size();
        channels[i % size()].key += double{problem.keys[at]} / count;
        channels[i % size()].squared_key += std::pow(problem.keys[at], 2) / count;
        channels[i % size()].value += double{problem.values[at]} / count;
      }
    }
    const int summarised = blocks() - problem.shape.text_blocks;
    const int tokens = std::reduce(problem.lengths.begin(), problem.lengths.begin() + summarised);
    covariance_ = Table<double>(size(), size());
    for (int block = 0; block < summarised; ++block) {
      for (int i = 0; i < problem.lengths[block] * size(); ++i) {
        const std::int64_t at = problem.at(head, block, i / size());
        const double value = problem.values[at + i % size()] - summaries_[block][i % size()].value;
        for (int c = 0; c < size(); ++c)
          covariance_[i % size()][c] +=
              value * (problem.keys[at + c] - summaries_[block][c].key) / tokens;
      }
    }
  }

  /// [key block]: its estimated share of a query block's attention.
  [[nodiscard]] std::vector<double> masses(int query_block) const {
    std::vector<double> mean(blocks());
    for (int i = 0; i < kernels::kScoringRows; ++i) {
      const int row = kernels::scoring_row(i, problem_.lengths[query_block]);
      std::vector<double> weights(blocks());
      for (int block = 0; block < blocks(); ++block)
        weights[block] = weight(problem_.at(head_, query_block, row), block, INFINITY);
      const double total = std::reduce(weights.begin(), weights.end());
      for (int block = 0; block < blocks(); ++block)
        mean[block] += weights[block] / total / kernels::kScoringRows;
    }
    return mean;
  }

  void attend(const BlockMask& mask, int query_block, int row, std::vector<double>& output) const {
    const std::int64_t query = problem_.at(head_, query_block, row);
    std::vector<double> shift(size());
    for (int c = 0; c < size(); ++c) {
      shift[c] = std::inner_product(covariance_[c].begin(), covariance_[c].end(),
                                    &problem_.queries[query], 0.0) /
                 std::sqrt(size());
    }
    double total = 0;
    const auto add = [&](double share, const auto& value_of) {
      total += share;
      for (int c = 0; c < size(); ++c) output[query + c] += share * value_of(c);
    };
    for (int block = 0; block < blocks(); ++block) {
      if (!mask.keeps(head_, query_block, block)) {
        add(weight(query, block, 2), [&](int c) { return summaries_[block][c].value + shift[c]; });
        continue;
      }
      for (int i = 0; i < problem_.lengths[block]; ++i) {
        const std::int64_t key = problem_.at(head_, block, i);
        add(std::exp(problem_.logit(query, key)), [&](int c) { return problem_.values[key + c]; });
      }
    }
    for (int c = 0; c < size(); ++c) output[query + c] /= total;
  }

 private:
  /// Means over a block.
  struct Channel {
    double key = 0, squared_key = 0, value = 0;
  };

  [[nodiscard]] int blocks() const { return count_of(problem_.lengths); }
  [[nodiscard]] int size() const { return problem_.shape.head_size; }

  [[nodiscard]] double weight(std::int64_t query, int block, double largest_spread) const {
    double with_mean = 0;
    double spread = 0;
    for (int c = 0; c < size(); ++c) {
      const double q = problem_.queries[query + c] / std::sqrt(size());
      const Channel& channel = summaries_[block][c];
      with_mean += q * channel.key;
      spread += q * q * (channel.squared_key - channel.key * channel.key) / 2;
    }
    return problem_.lengths[block] * std::exp(with_mean + std::min(spread, largest_spread));
  }

  const AttentionProblem& problem_;
  int head_;
  std::vector<std::vector<Channel>> summaries_;
  Table<double> covariance_;
};

class Guard : public AttentionTest {
 protected:
  struct Result {
    std::vector<float> output;
    BlockMask mask;
    HeadMeasure error;
  };

  /// As in a video, a block's tokens are alike. Their spread differs by block and channel, and
  /// values lean on keys.
  AttentionProblem smooth_problem(int heads = 2, int head_size = 64, int block_size = 64) {
    std::vector lengths(kGuardedBlocks, block_size);
    lengths[7] = 5;
    lengths.back() = block_size - 23;
    auto problem = random_problem(heads, head_size, block_size, lengths);
    for (std::vector<float>* rows : {&problem.queries, &problem.keys, &problem.values}) {
      const std::vector<float> means = random(kGuardedBlocks * problem.width(), 0.8F);
      const std::vector<float> spreads = random(kGuardedBlocks * problem.width(), 0.8F);
      for (std::int64_t i = 0; i < std::ssize(*rows); ++i) {
        const std::int64_t at = i / problem.block_values() * problem.width() + i % problem.width();
        (*rows)[i] = float(kernels::Bfloat16(means[at] + spreads[at] * (*rows)[i]));
      }
    }
    for (std::size_t i = 0; i < problem.values.size(); ++i)
      problem.values[i] = float(
          kernels::Bfloat16(problem.values[i] + problem.keys[i ^ (i % 8 < 4 ? 5U : 22U)] / 2));
    return problem;
  }

  Result run(const AttentionProblem& problem, const GuardedSelection& rule, int ranks = 1,
             Strategy strategy = Strategy::automatic, const Topology* topology = nullptr) {
    const std::vector<int> home = picks(count_of(problem.lengths), 0, ranks - 1);
    SpreadProblem spread(open(ranks), problem, home);
    DistributedAttention attention(
        spread.team(), spread.transport(),
        {problem.shape, problem.lengths, topology != nullptr ? *topology : equal_ranks(ranks),
         strategy, home, true, Skipped::summarised});
    auto output = spread.run([&](int rank, const LayerWork& work, const Matrix& result) {
      // The second call may take other routes.
      for (int layer = 0; layer < 2; ++layer) attention.attend(rank, rule, work, result);
      attention.finish_pass(rank);
    });
    return {without_padding(problem, std::move(output)), *attention.latest_plan()->mask,
            attention.totals().error};
  }

  template <typename Value>
  static std::vector<Value> without_padding(const AttentionProblem& problem,
                                            std::vector<Value> rows) {
    for (int block = 0; block < count_of(problem.lengths); ++block)
      std::fill(rows.begin() + problem.at(0, block, problem.lengths[block]),
                rows.begin() + problem.at(0, block + 1, 0), 0);
    return rows;
  }

  static std::vector<double> summarised(const AttentionProblem& problem, const BlockMask& mask) {
    std::vector<double> output(problem.queries.size());
    for (int head = 0; head < problem.shape.heads; ++head) {
      const SummaryReference reference(problem, head);
#pragma omp parallel for
      for (int block = 0; block < mask.blocks(); ++block) {
        for (int row = 0; row < problem.lengths[block]; ++row)
          reference.attend(mask, block, row, output);
      }
    }
    return output;
  }

  void seek_a_key(AttentionProblem& problem, std::int64_t query) {
    const std::int64_t key = pick(8 * 64, 19 * 64 - 1) * problem.width();
    for (int c = 0; c < 64; ++c) problem.queries[query + c] = 2 * problem.keys[key + c];
  }

  static double true_error(const AttentionProblem& problem, const Result& result) {
    return error_of(
        result.output,
        without_padding(problem, problem.attend(BlockMask::dense(result.mask.blocks()))));
  }
};

TEST_P(Guard, KeepsTheBlocksOfMostEstimatedMassAndSummarisesTheRest) {
  for (const auto& [head_size, block_size] :
       {std::pair(64, 64), {64, 128}, {128, 64}, {128, 128}}) {
    const auto problem = smooth_problem(1, head_size, block_size);
    const Result result = run(problem, {0.2});
    const SummaryReference reference(problem, 0);
    for (int query = 0; query < kGuardedBlocks; ++query) {
      std::array<std::vector<double>, 2> masses;  // skipped and kept
      for (int key = 0; const double mass : reference.masses(query))
        masses[result.mask.keeps(0, query, key++) ? 1 : 0].push_back(mass);
      ASSERT_EQ(masses[1].size(), 4);
      EXPECT_GT(std::ranges::min(masses[1]), (1 - 10 * tolerance()) * std::ranges::max(masses[0]));
    }
    EXPECT_LT(error_of(result.output, summarised(problem, result.mask)), tolerance())
        << head_size << ", " << block_size;
  }
}

TEST_P(Guard, AddsEachSummaryOnceOnAnyRanks) {
  auto problem = smooth_problem(3);
  problem.shape.text_blocks = 1;
  const GuardedSelection rule{0.1, 0.25};
  const Result alone = run(problem, rule);
  ASSERT_LT(alone.mask.density(), 0.8);
  for (const int ranks : {2, 3, 5}) {
    for (const Strategy strategy :
         {Strategy::automatic, Strategy::sparsp, Strategy::ulysses, Strategy::ring}) {
      const Topology topology = ranks == 3 ? slow_links(ranks) : equal_ranks(ranks);
      const Result result = run(problem, rule, ranks, strategy, &topology);
      EXPECT_EQ(result.mask, alone.mask) << ranks;
      EXPECT_LT(error_of(result.output, summarised(problem, result.mask)), tolerance()) << ranks;
    }
  }
}

TEST_P(Guard, FollowsTheRuleInEightBits) {
  for (const auto& [head_size, block_size] :
       {std::pair(64, 64), {64, 128}, {128, 64}, {128, 128}}) {
    auto problem = smooth_problem(2, head_size, block_size);
    const Result exact = run(problem, {0.2});
    problem.shape.format = TileFormat::int8;
    for (const auto& [ranks, strategy] :
         {std::pair(1, Strategy::automatic), {3, Strategy::sparsp}, {2, Strategy::ulysses}}) {
      const Result result = run(problem, {0.2}, ranks, strategy);
      int differences = 0;
      for (int row = 0; row < 2 * kGuardedBlocks; ++row)
        differences += std::popcount(result.mask.words()[row] ^ exact.mask.words()[row]);
      EXPECT_LE(differences, 8) << head_size << ", " << block_size;
      EXPECT_LT(error_of(result.output, summarised(problem, result.mask)), 0.025);
      EXPECT_NEAR(result.error.sum, exact.error.sum, 0.1 * exact.error.sum);
    }
  }
}

TEST_P(Guard, MeasuresAPinnedBudgetWithoutWideningIt) {
  const auto problem = smooth_problem(1);
  const Result result = run(problem, {0.1});
  EXPECT_DOUBLE_EQ(result.mask.density(), 0.1);
  const double error = true_error(problem, result);
  EXPECT_GT(error, kBalancedError);
  EXPECT_NEAR(result.error.most, error, 0.2 * error);
}

TEST_P(Guard, KeepsTextAndConditionsExact) {
  auto problem = smooth_problem(1);
  problem.shape.text_blocks = 1;
  const BlockMask mask = run(problem, {.least_kept = 0.1, .condition_blocks = 2}, 3).mask;
  EXPECT_LT(mask.density(), 0.4);
  for (int block = 0; block < kGuardedBlocks; ++block) {
    for (int exact = kGuardedBlocks - 3; exact < kGuardedBlocks; ++exact)
      EXPECT_TRUE(mask.keeps(0, block, exact) && mask.keeps(0, exact, block)) << block;
  }
}

TEST_P(Guard, WidensOnlyTheHeadsThatNeedIt) {
  auto problem = smooth_problem();
  // Blocks of one key are their own summaries.
  for (int token = 0; token < kGuardedBlocks * 64; ++token)
    std::copy_n(&problem.keys[problem.at(1, token / 64, 0)], token % 64 > 0 ? 64 : 0,
                &problem.keys[problem.at(1, token / 64, token % 64)]);
  const Result result = run(problem, {0.1, kBalancedError}, 2);
  EXPECT_GT(count_bits(result.mask.row(0, 3)), 6);
  EXPECT_EQ(count_bits(result.mask.row(1, 3)), 2);
  EXPECT_LE(result.error.most, kBalancedError);
}

TEST_P(Guard, HoldsItsLimitOnInputsThatDefeatSummaries) {
  using Change = std::function<void(AttentionProblem&, std::int64_t at, int row)>;
  const auto scale = [](std::vector<float>& rows, std::int64_t at, float factor) {
    for (float& value : std::span(rows).subspan(at, 64)) value *= factor;
  };
  const std::map<std::string, Change> changes{
      {"no structure", [](auto&, auto, int) {}},
      {"each query seeks one key", [&](auto& problem, auto at, int) { seek_a_key(problem, at); }},
      {"one large key a block",
       [&](auto& problem, auto at, int row) { scale(problem.keys, at, row == 3 ? 4 : 0.125F); }},
      {"values follow keys or oppose them, and both have means of zero",
       [&](auto& problem, auto at, int row) {
         if (row % 2 == 1) {
           std::copy_n(&problem.keys[at - 64], 64, &problem.keys[at]);
           scale(problem.keys, at, -1);
         }
         std::copy_n(&problem.keys[at], 64, &problem.values[at]);
         scale(problem.values, at, at / problem.block_values() % 2 == 0 ? 1 : -1);
       }}};
  for (const auto& [name, change] : changes) {
    auto problem = random_problem(1, 64, 64, std::vector(kGuardedBlocks, 64));
    for (int token = 0; token < kGuardedBlocks * 64; ++token)
      change(problem, problem.at(0, token / 64, token % 64), token % 64);
    const std::vector<double> dense = problem.attend(BlockMask::dense(kGuardedBlocks));
    ASSERT_GT(error_of(run(problem, {0.1}).output, dense), 0.3) << name;
    for (const TileFormat format : {TileFormat::exact, TileFormat::int8}) {
      problem.shape.format = format;
      for (const double limit : {kBalancedError, 0.15}) {
        const Result result = run(problem, {0.1, limit}, 2);
        EXPECT_GT(result.mask.density(), 0.3) << name;
        EXPECT_LT(error_of(result.output, dense), 1.5 * limit) << name;
      }
    }
  }
}

TEST_P(Guard, SeldomMissesWhereOneRowInEightMakesAllTheError) {
  int misses = 0;
  for (unsigned seed = 0; seed < 24; ++seed) {
    reseed(seed);
    auto problem = random_problem(1, 64, 64, std::vector(kGuardedBlocks, 64));
    std::ranges::fill(problem.queries, 0);
    for (int token = 0; token < kGuardedBlocks * 64; ++token) {
      if (pick(1, 8) == 1) seek_a_key(problem, token * problem.width());
    }
    const Result result = run(problem, {0.1, kBalancedError});
    if (result.mask.density() < 1 && true_error(problem, result) > 1.5 * kBalancedError) ++misses;
  }
  // The sample can hold none of those rows.
  EXPECT_LE(misses, 1);
}

TEST_P(Guard, HoldsItsLimitBetweenTheFloorAndDense) {
  for (const double limit : {0.05, 0.1, 0.2}) {
    const auto problem = smooth_problem(1);
    const Result result = run(problem, {0.1, limit});
    EXPECT_LT(true_error(problem, result), 1.5 * limit);
    EXPECT_LT(result.mask.density(), 0.9) << limit;
  }
}

SPARSP_ON_EVERY_BACKEND(Guard);

}  // namespace
}  // namespace sparsp::testing
