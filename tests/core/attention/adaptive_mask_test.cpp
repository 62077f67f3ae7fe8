#include <gmock/gmock.h>

#include "plan/direct_plans.hpp"
#include "tests/core/attention/attention_problem.hpp"

namespace sparsp::testing {
namespace {

using kernels::Selection;

constexpr int kBlocks = 12;

class AdaptiveMask : public AttentionTest {
 protected:
  /// Head 0 looks everywhere, head 1 near itself, and head 2 at the block half the video away.
  AttentionProblem structured_problem(int head_size = 64, int block_size = 64) {
    std::vector lengths(kBlocks, block_size);
    lengths.back() = block_size - 23;
    auto problem = random_problem(3, head_size, block_size, lengths);
    for (int token = 0; token < kBlocks * block_size; ++token) {
      const int block = token / block_size;
      const auto mark = [&](std::vector<float>& rows, int head, int channel, float value) {
        rows[problem.at(head, block, token % block_size) + channel % kBlocks] = value;
      };
      mark(problem.keys, 1, block, 8);
      mark(problem.queries, 1, block, 7);
      mark(problem.queries, 1, block + 1, 6);
      mark(problem.keys, 2, block, 8);
      mark(problem.queries, 2, block + kBlocks / 2, 10);
    }
    return problem;
  }

  MadeMask make(const AttentionProblem& problem, const MaskRule& rule, int ranks) {
    const std::vector<int> home = picks(kBlocks, 0, ranks - 1);
    SpreadProblem spread(open(ranks), problem, home);
    std::vector<std::unique_ptr<MaskMaker>> makers(ranks);
    std::vector<Buffer> tiles(ranks);
    const AttentionShape& shape = problem.shape;
    const auto dense = std::make_shared<const BlockMask>(BlockMask::dense(kBlocks));
    const Plan plan = direct_plan(*dense, shape, equal_ranks(ranks), Strategy::ulysses, home);
    const Schedule layout =
        make_schedule(plan, Routing(plan, *dense), dense, shape, problem.lengths, {});
    spread.run([&](int rank, const LayerWork& work, const Matrix& output) {
      Device& device = spread.team().device(rank);
      makers[rank] = make_pooled_mask_maker({spread.team(), spread.transport(), rank, shape, home,
                                             problem.lengths, layout.ranks[rank]});
      const TileMemory memory(shape, layout.ranks[rank].counts);
      tiles[rank] = device.allocate(memory.bytes());
      const RankTiles array = memory.tiles_at(tiles[rank].data());
      makers[rank]->set_rule(rule);
      const TilePacker packer = makers[rank]->packer(array);
      packer.pack(kernels::TileRole::query, work.queries({0, output.rows}));
      packer.pack(kernels::TileRole::key, work.keys({0, output.rows}));
      makers[rank]->pool(array);
      makers[rank]->choose(array);
    });
    return makers[0]->finish();
  }

  /// The softmax over block means, best first, with each key block's number.
  static std::vector<std::pair<double, int>> pooled_row(const AttentionProblem& problem, int head,
                                                        int query) {
    std::vector<std::pair<double, int>> row;
    double total = 0;
    for (int key = 0; key < kBlocks; ++key) {
      const int pairs = problem.lengths[query] * problem.lengths[key];
      double sum = 0;
      for (int i = 0; i < pairs; ++i) {
        sum += problem.logit(problem.at(head, query, i / problem.lengths[key]),
                             problem.at(head, key, i % problem.lengths[key]));
      }
      total += row.emplace_back(std::exp(sum / pairs), key).first;
    }
    for (auto& entry : row) entry.first /= total;
    std::ranges::sort(row, std::greater());
    return row;
  }

  /// The share of attention mass that a mask keeps, over every fourth query.
  static double kept_mass(const AttentionProblem& problem, const BlockMask& mask, int head) {
    std::vector<double> shares;
    for (int query = 0; query < kBlocks; ++query) {
      for (int row = 0; row < problem.lengths[query]; row += 4) {
        std::array<double, 2> mass{};
        for (int key = 0; key < kBlocks; ++key) {
          for (int i = 0; i < problem.lengths[key]; ++i) {
            mass[mask.keeps(head, query, key) ? 1 : 0] +=
                std::exp(problem.logit(problem.at(head, query, row), problem.at(head, key, i)));
          }
        }
        shares.push_back(mass[1] / (mass[0] + mass[1]));
      }
    }
    return std::accumulate(shares.begin(), shares.end(), 0.0) / count_of(shares);
  }
};

TEST_P(AdaptiveMask, TextSeesEverythingAndIsSeenByEverything) {
  auto problem = structured_problem();
  problem.shape.text_blocks = 2;
  for (const Selection selection : {Selection::top_k, Selection::top_p}) {
    const BlockMask mask = make(problem, PooledSelection{selection, 0.25}, 3).mask;
    EXPECT_LT(mask.density(), 0.7);
    for (int i = 0; i < 3 * 2 * kBlocks; ++i) {
      const int text = kBlocks - 1 - i / 3 % 2;
      EXPECT_TRUE(mask.keeps(i % 3, text, i / 6) && mask.keeps(i % 3, i / 6, text)) << i;
    }
  }
}

TEST_P(AdaptiveMask, TopKAndTopPKeepTheBestPooledBlocks) {
  const auto problem = structured_problem();
  BlockMask top_k(3, kBlocks);
  BlockMask top_p(3, kBlocks);
  for (int index = 0; index < 3 * kBlocks; ++index) {
    double sum = 0;
    int taken = 0;
    for (const auto& [share, key] : pooled_row(problem, index / kBlocks, index % kBlocks)) {
      if (taken++ < 3) top_k.keep(index / kBlocks, index % kBlocks, key);
      if (sum < 0.7) top_p.keep(index / kBlocks, index % kBlocks, key);
      sum += share;
    }
  }
  EXPECT_EQ(make(problem, PooledSelection{Selection::top_k, 0.25}, 3).mask, top_k);
  EXPECT_EQ(make(problem, PooledSelection{Selection::top_p, 0.7}, 3).mask, top_p);
}

TEST_P(AdaptiveMask, Int8TilesGiveTheMasksThatExactOnesDo) {
  for (const auto& [head_size, block_size] :
       {std::pair(64, 64), {64, 128}, {128, 64}, {128, 128}}) {
    auto problem = structured_problem(head_size, block_size);
    for (const MaskRule& rule : {MaskRule(PooledSelection{Selection::top_p, 0.9}),
                                 MaskRule(PooledSelection{Selection::top_k, 0.5})}) {
      problem.shape.format = TileFormat::exact;
      const MadeMask exact = make(problem, rule, 1);
      problem.shape.format = TileFormat::int8;
      const MadeMask made = make(problem, rule, 3);
      int differences = 0;
      for (int row = 0; row < 3 * kBlocks; ++row)
        differences += std::popcount(made.mask.words()[row] ^ exact.mask.words()[row]);
      EXPECT_LE(differences, 3 * kBlocks * kBlocks / 20) << head_size << ", " << block_size;
      EXPECT_EQ(make(problem, rule, 1).mask, made.mask);
    }
  }
}

TEST_P(AdaptiveMask, GivesEachHeadTheCandidateThatKeepsMoreMass) {
  auto candidates = std::make_shared<BlockMask>(2, kBlocks);
  for (int block = 0; block < kBlocks; ++block) {
    for (const int distance : {0, 1}) candidates->keep(0, block, (block + distance) % kBlocks);
    for (const int distance : {0, 5, 6}) candidates->keep(1, block, (block + distance) % kBlocks);
  }
  for (const auto& [head_size, block_size] :
       {std::pair(64, 64), {64, 128}, {128, 64}, {128, 128}}) {
    auto problem = structured_problem(head_size, block_size);
    const MadeMask exact = make(problem, HeadChoice{candidates}, 4);
    for (const auto [head, candidate] : {std::array{0, 1}, {1, 0}, {2, 1}}) {
      EXPECT_EQ(exact.mask.row(head, 3)[0], candidates->row(candidate, 3)[0]) << "head " << head;
      EXPECT_NEAR(exact.kept_mass[head], kept_mass(problem, exact.mask, head), 0.02);
    }
    problem.shape.format = TileFormat::int8;
    const MadeMask rounded = make(problem, HeadChoice{candidates}, 3);
    EXPECT_EQ(rounded.mask, exact.mask) << head_size << ", " << block_size;
    EXPECT_THAT(rounded.kept_mass,
                ::testing::Pointwise(::testing::FloatNear(0.01F), exact.kept_mass));
  }
}

TEST_P(AdaptiveMask, AttendsUnderTheSameMaskOnAnyRanks) {
  const auto problem = structured_problem();
  const MaskRule rule = PooledSelection{Selection::top_p, 0.8};
  const BlockMask mask = make(problem, rule, 1).mask;
  const std::vector<double> expected = problem.attend(mask);
  for (const auto& [ranks, strategy] : {std::pair(1, Strategy::automatic),
                                        {2, Strategy::ring},
                                        {3, Strategy::automatic},
                                        {4, Strategy::ulysses},
                                        {13, Strategy::sparsp}}) {
    const std::vector<int> home = picks(kBlocks, 0, ranks - 1);
    SpreadProblem spread(open(ranks), problem, home);
    DistributedAttention attention(
        spread.team(), spread.transport(),
        {problem.shape, problem.lengths, equal_ranks(ranks), strategy, home});
    const auto output = spread.run([&](int rank, const LayerWork& work, const Matrix& result) {
      attention.attend(rank, dense_mask(kBlocks), work, result);
      attention.attend(rank, rule, work, result);
    });
    EXPECT_LT(error_of(output, expected), tolerance()) << ranks << " ranks";
    EXPECT_DOUBLE_EQ(attention.totals().density, 1 + mask.density());
  }
}

TEST_P(AdaptiveMask, APredictionSavesBytesAndChangesNoBit) {
  auto local = structured_problem();
  local.queries = local.keys;  // so that each block's best key is its own
  auto far = structured_problem();
  auto sink = local;  // all rows want the first block, which is then sent before the mask is made
  for (std::size_t i = 0; i < sink.queries.size(); ++i)
    sink.queries[i] = local.keys[i % local.block_values()];
  const std::vector<int> home = contiguous_homes(kBlocks, equal_ranks(3));
  for (const MaskRule& rule :
       {MaskRule(PooledSelection{Selection::top_k, 0.08}), MaskRule(GuardedSelection{0.08})}) {
    for (const TileFormat format : {TileFormat::exact, TileFormat::int8}) {
      local.shape.format = far.shape.format = sink.shape.format = format;
      // The output and the bytes of the last pass.
      const auto after = [&](const std::vector<const AttentionProblem*>& passes) {
        SpreadProblem spread(open(3), local, home);
        DistributedAttention attention(
            spread.team(), spread.transport(),
            {local.shape, local.lengths, slow_links(3), Strategy::automatic, home, true,
             skipped_under(rule), true});
        std::pair<std::vector<float>, std::uint64_t> last;
        for (const AttentionProblem* problem : passes) {
          const std::uint64_t before = total_of(spread.traffic());
          spread.load(*problem);
          last.first = spread.run([&](int rank, const LayerWork& work, const Matrix& result) {
            attention.attend(rank, rule, work, result);
            attention.finish_pass(rank);
          });
          last.second = total_of(spread.traffic()) - before;
        }
        EXPECT_EQ(attention.totals().planned_bytes, total_of(spread.traffic()));
        return last;
      };
      const auto [unpredicted, all_bytes] = after({&local});
      const auto [foreseen, few_bytes] = after({&local, &local});
      const auto [surprised, more_bytes] = after({&local, &far});
      EXPECT_EQ(foreseen, unpredicted);
      EXPECT_EQ(after({&far, &local}).first, unpredicted);
      EXPECT_EQ(surprised, after({&far}).first);
      EXPECT_EQ(after({&sink, &local}).first, unpredicted);
      EXPECT_EQ(after({&sink, &sink}).first, after({&sink}).first);
      EXPECT_LT(few_bytes, all_bytes / 2);
      EXPECT_GT(more_bytes, few_bytes);
    }
  }
}

SPARSP_ON_EVERY_BACKEND(AdaptiveMask);

}  // namespace
}  // namespace sparsp::testing
