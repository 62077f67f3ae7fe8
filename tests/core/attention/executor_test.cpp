#include "attention/cross_attention.hpp"
#include "plan/direct_plans.hpp"
#include "tests/core/attention/attention_problem.hpp"

namespace sparsp::testing {
namespace {

class SparseAttention : public AttentionTest {
 protected:
  /// Checks the output against fp64, twice over so that buffers are reused. Returns one layer's
  /// traffic.
  static Traffic expect_exact(const AttentionProblem& problem, const BlockMask& mask,
                              const Plan& plan, double slack = 1) {
    const AttentionShape& shape = problem.shape;
    const int chunks =
        plan.ranks == 1 || plan.strategy == Strategy::ulysses ? 1 : 2 + mask.blocks() % 5;
    const bool has_lead = chunks > 1 && plan.ranks != 2;
    const auto schedule = std::make_shared<const Schedule>(
        make_schedule(plan, Routing(plan, mask), std::make_shared<BlockMask>(mask), shape,
                      problem.lengths, {chunks, has_lead, has_lead && shape.heads % 2 == 1}));
    SpreadProblem spread(open(plan.ranks), problem, plan.home);
    std::vector<std::unique_ptr<Executor>> executors(plan.ranks);
    const auto attend = [&](int rank, const LayerWork& work, const Matrix& output) {
      if (!executors[rank]) {
        executors[rank] =
            std::make_unique<Executor>(spread.team().device(rank), spread.transport(), rank, shape);
      }
      executors[rank]->run(schedule, work, output);
    };
    const std::vector<float> first = spread.run(attend);
    Traffic traffic = spread.traffic();
    EXPECT_LT(error_of(first, problem.attend(mask)), slack * tolerance());
    EXPECT_EQ(spread.run(attend), first);
    EXPECT_EQ(traffic, evaluate_plan(plan, mask, shape, equal_ranks(plan.ranks)).bytes);
    return traffic;
  }

  static Plan plan_for(const AttentionProblem& problem, const BlockMask& mask, int ranks,
                       Strategy strategy) {
    return direct_plan(mask, problem.shape, equal_ranks(ranks), strategy,
                       contiguous_homes(mask.blocks(), equal_ranks(ranks)));
  }
};

TEST_P(SparseAttention, MatchesFp64AtEveryTileShapeWithRaggedBlocks) {
  for (const int head_size : {64, 128}) {
    for (const int block_size : {64, 128}) {
      SCOPED_TRACE(::testing::Message() << "head " << head_size << ", block " << block_size);
      const auto problem =
          random_problem(2, head_size, block_size, {block_size, 1, 32, block_size - 1, 64, 33});
      for (const BlockMask& mask : {BlockMask::dense(6), random_mask(2, 6, 0.5, 7)}) {
        expect_exact(problem, mask, plan_for(problem, mask, 1, Strategy::automatic));
      }
    }
  }
}

TEST_P(SparseAttention, SurvivesLogitsInTheHundredsWhenPartsAreMerged) {
  auto problem = random_problem(2, 128, 128, {128, 128, 128, 77}, 12);
  problem.shape.text_blocks = 1;
  const BlockMask mask = BlockMask::dense(4);
  for (const Strategy strategy : {Strategy::sparsp, Strategy::ring}) {
    // A logit of 500 is itself only good to 3e-5 in fp32.
    expect_exact(problem, mask, plan_for(problem, mask, 3, strategy),
                 type() == DType::f32 ? 10 : 1);
  }
}

TEST_P(SparseAttention, FollowsMaskRowsOfSeveralWords) {
  const auto problem = random_problem(1, 64, 64, picks(140, 1, 9));
  const BlockMask mask = random_mask(1, 140, 0.04, 3);
  expect_exact(problem, mask, plan_for(problem, mask, 2, Strategy::sparsp));
}

TEST_P(SparseAttention, AnyPlanMovesExactlyWhatItsMaskDemands) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    reseed(seed);
    const int blocks = pick(1, 9);
    const int heads = pick(1, 7);
    const int ranks = seed == 0 ? 16 : pick(2, 6);
    const auto problem = random_problem(heads, 64, 64, picks(blocks, 20, 64));
    const BlockMask mask = random_mask(seed % 3 == 0 ? 1 : heads, blocks, 0.1 * pick(1, 8), seed);
    Plan plan{Strategy::automatic, ranks, picks(blocks, 0, ranks - 1), {}, {}};
    for (int head = 0; head < heads; ++head)
      plan.site.push_back(head % 3 == 0 ? plan.home : picks(blocks, 0, ranks - 1));
    for (int block = pick(0, 5); block < blocks; block += 3) plan.split_rows.push_back(block);
    EXPECT_EQ(expect_exact(problem, mask, plan), demanded_bytes(plan, mask, problem.shape));
  }
}

TEST_P(SparseAttention, EveryStrategyMatchesFp64OnUnequalRanks) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    reseed(seed);
    auto problem = random_problem(pick(1, 5), 64, 64, picks(pick(2, 8), 30, 64));
    problem.shape.text_blocks = pick(0, 1);
    const BlockMask mask = random_mask(problem.shape.heads, count_of(problem.lengths), 0.5, seed);
    Topology topology = equal_ranks(pick(2, 8));
    for (RankSpeed& rank : topology.ranks) rank.flops *= pick(1, 3);
    for (const Strategy strategy :
         {Strategy::automatic, Strategy::sparsp, Strategy::ulysses, Strategy::ring}) {
      SCOPED_TRACE(::testing::Message()
                   << "seed " << seed << ", strategy " << static_cast<int>(strategy));
      expect_exact(problem, mask, make_plan(mask, problem.shape, topology, strategy));
    }
  }
}

TEST_P(SparseAttention, ManyTasksOfUnevenLengthShareTheMultiprocessors) {
  const auto problem = random_problem(7, 128, 128, picks(42, 1, 3));
  const BlockMask mask = random_mask(7, 42, 0.15, 2);
  for (const int ranks : {1, 4})
    expect_exact(problem, mask, plan_for(problem, mask, ranks, Strategy::automatic));
}

TEST_P(SparseAttention, Int8StaysWithinItsRoundingDespiteOutlyingChannels) {
  for (const auto& [head_size, block_size] :
       {std::pair(64, 64), {64, 128}, {128, 64}, {128, 128}}) {
    SCOPED_TRACE(::testing::Message() << "head " << head_size << ", block " << block_size);
    auto problem =
        random_problem(3, head_size, block_size, {block_size, 1, block_size, 33, block_size - 1});
    for (std::size_t i = 5; i < problem.keys.size(); i += head_size) problem.keys[i] *= 8;
    problem.shape.format = TileFormat::int8;
    problem.shape.text_blocks = 1;
    const BlockMask mask = random_mask(3, 5, 0.7, 4);
    expect_exact(problem, mask, plan_for(problem, mask, 1, Strategy::automatic),
                 0.02 / tolerance());
    for (const Strategy strategy :
         {Strategy::automatic, Strategy::sparsp, Strategy::ulysses, Strategy::ring})
      expect_exact(problem, mask, plan_for(problem, mask, 3, strategy), 0.02 / tolerance());
  }
}

TEST_P(SparseAttention, Int8FollowsAnyPlanInLittleOverAByteAValue) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    reseed(seed);
    const int blocks = pick(3, 9);
    const int heads = pick(1, 5);
    const int ranks = pick(2, 5);
    auto problem = random_problem(heads, 64, 64, picks(blocks, 20, 64));
    const BlockMask mask = random_mask(heads, blocks, 0.1 * pick(3, 8), seed);
    Plan plan{Strategy::automatic, ranks, picks(blocks, 0, ranks - 1), {}, {}};
    for (int head = 0; head < heads; ++head) plan.site.push_back(picks(blocks, 0, ranks - 1));
    const std::uint64_t values =
        total_of(demanded_bytes(plan, mask, problem.shape)) / size_of(type());
    problem.shape.format = TileFormat::int8;
    EXPECT_EQ(total_of(expect_exact(problem, mask, plan, 0.02 / tolerance())),
              values + values / 16);
    plan.split_rows = {0, 2};
    expect_exact(problem, mask, plan, 0.02 / tolerance());
  }
}

// Each query has one far better key, so that rounding cannot change the winner.
TEST_P(SparseAttention, Int8LogitsMayBeInTheHundreds) {
  auto problem = random_problem(2, 128, 128, {128, 128, 77}, 6);
  problem.queries = problem.keys;
  std::copy_n(problem.keys.begin(), problem.block_values(),
              problem.queries.end() - problem.block_values());
  problem.shape.format = TileFormat::int8;
  const BlockMask mask = BlockMask::dense(3);
  expect_exact(problem, mask, plan_for(problem, mask, 2, Strategy::ring), 0.01 / tolerance());
}

TEST_P(SparseAttention, AllocatesNothingOnceReservedWhateverTheMask) {
  auto problem = random_problem(5, 64, 64, picks(14, 1, 5));
  const std::vector<int> home = contiguous_homes(14, equal_ranks(4));
  const MaskRule adaptive = PooledSelection{kernels::Selection::top_k, 0.3};
  for (int turn = 0; turn < 8; ++turn) {
    const auto strategy = static_cast<Strategy>(turn % 4);
    problem.shape.format = turn < 4 ? TileFormat::exact : TileFormat::int8;
    SpreadProblem spread(open(4), problem, home);
    DistributedAttention attention(
        spread.team(), spread.transport(),
        {problem.shape, problem.lengths, equal_ranks(4), strategy, home});
    spread.run([&](int rank, const LayerWork& work, const Matrix& output) {
      attention.reserve(rank, adaptive);
      const std::atomic<std::size_t>& allocations =
          spread.team().device(rank).memory_use().allocations;
      const std::size_t before = allocations;
      attention.attend(rank, adaptive, work, output);
      for (int seed = 1; seed <= 6; ++seed) {
        attention.attend(
            rank,
            FixedMask{std::to_string(seed), [=] { return random_mask(5, 14, seed / 6.0, seed); }},
            work, output);
      }
      EXPECT_EQ(allocations, before);
    });
  }
}

TEST_P(SparseAttention, EachLayerSeesAllOfTheOneBefore) {
  const auto first = random_problem(4, 64, 64, picks(13, 30, 64), 2);
  const std::vector<int> home = contiguous_homes(13, slow_links(3));
  const MaskRule pooled = PooledSelection{kernels::Selection::top_k, 0.6};
  const MaskRule fixed = FixedMask{"", [] { return random_mask(4, 13, 0.5, 1); }};
  for (const Strategy strategy :
       {Strategy::automatic, Strategy::sparsp, Strategy::ulysses, Strategy::ring}) {
    SpreadProblem spread(open(3), first, home);
    DistributedAttention attention(spread.team(), spread.transport(),
                                   {first.shape, first.lengths, slow_links(3), strategy, home});
    std::vector<BlockMask> masks;
    const auto output = spread.run([&](int rank, const LayerWork& work, const Matrix& result) {
      for (const MaskRule& rule : {fixed, pooled, pooled, fixed}) {
        attention.attend(rank, rule, spread.chained(rank, work), result);
        if (rank == 0) masks.push_back(*attention.latest_plan()->mask);
      }
      attention.finish_pass(rank);
    });
    AttentionProblem problem = first;
    std::vector<double> expected;
    for (const BlockMask& mask : masks) {
      expected = problem.attend(mask);
      problem.queries.assign(expected.begin(), expected.end());
    }
    EXPECT_LT(error_of(output, expected), 3 * tolerance()) << static_cast<int>(strategy);
    EXPECT_EQ(total_of(spread.traffic()), attention.totals().planned_bytes);
  }
}

TEST_P(SparseAttention, OneWeightedKeyEqualsItsCopies) {
  for (const auto& [size, distinct] :
       {std::pair(64, 1), {64, 21}, {64, 64}, {64, 65}, {128, 1}, {128, 128}, {128, 150}}) {
    auto problem = random_problem(2, 128, size, {size, size, size});
    for (std::vector<float>* rows : {&problem.keys, &problem.values}) {
      for (std::size_t i = distinct * problem.width(); i < rows->size(); ++i)
        (*rows)[i] = (*rows)[i - problem.width()];
    }
    const auto rows_of = [&](const std::vector<float>& values) {
      return device().upload(values, problem.width(), type());
    };
    CrossAttention attention(device(), {nullptr, type(), size, 128}, 2, 3, 2, distinct,
                             3 * size - distinct + 1);
    attention.set_keys(1, {rows_of(problem.keys).row_range(0, attention.padded_keys())},
                       {rows_of(problem.values).row_range(0, attention.padded_keys())});
    const Tensor output = rows_of(problem.values);
    attention.attend(1, {rows_of(problem.queries)}, rows_of(problem.values), output);
    EXPECT_LT(error_of(device().download(output), problem.attend(BlockMask::dense(3))), tolerance())
        << distinct << " in blocks of " << size;
  }
}

SPARSP_ON_EVERY_BACKEND(SparseAttention);

}  // namespace
}  // namespace sparsp::testing
