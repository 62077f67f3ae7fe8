#include "plan/planner.hpp"

#include "plan/direct_plans.hpp"
#include "sparsity/mask_tools.hpp"
#include "tests/support/files.hpp"
#include "tests/support/masks.hpp"

namespace sparsp::testing {
namespace {

using ::testing::Each;
using ::testing::Le;

/// Blocks attend within their own of `groups` groups, which are scattered over the sequence.
BlockMask scattered_groups(int blocks, int groups) {
  BlockMask mask(1, blocks);
  const auto group_of = [&](int block) { return (block * 7 + block / groups) % groups; };
  for (int i = 0; i < blocks * blocks; ++i) {
    if (group_of(i / blocks) == group_of(i % blocks)) mask.keep(0, i / blocks, i % blocks);
  }
  return mask;
}

/// On a square of blocks, even heads attend along rows and odd heads along columns.
BlockMask rows_and_columns(int heads, int side) {
  BlockMask mask(heads, side * side);
  for (int head = 0; head < heads; ++head) {
    for (int query = 0; query < side * side; ++query) {
      for (int i = 0; i < side; ++i)
        mask.keep(head, query, head % 2 == 0 ? query / side * side + i : i * side + query % side);
    }
  }
  return mask;
}

double planned_volume(const BlockMask& mask, int heads, int ranks, Strategy strategy) {
  const Topology topology = equal_ranks(ranks);
  return evaluate_plan(make_plan(mask, {heads}, topology, strategy), mask, {heads}, topology)
      .volume;
}

std::vector<std::ptrdiff_t> blocks_per_rank(const Plan& plan) {
  std::vector<std::ptrdiff_t> counts(plan.ranks);
  for (const int rank : plan.home) ++counts[rank];
  return counts;
}

TEST(Planner, BaselinesMoveWhatTheirFormulasSayWhateverTheMask) {
  const BlockMask mask = random_mask(8, 40, 0.1, 1);
  EXPECT_EQ(planned_volume(mask, 8, 4, Strategy::ring), 2 * 40 * 8 * 3);
  EXPECT_EQ(planned_volume(mask, 8, 4, Strategy::ulysses), 4 * 40 * 8 * 3 / 4);
}

TEST(Planner, MovesNothingWhenTheMaskFallsIntoIndependentGroups) {
  for (const Strategy strategy : {Strategy::sparsp, Strategy::automatic}) {
    EXPECT_EQ(planned_volume(scattered_groups(96, 4), 6, 4, strategy), 0);
  }
}

// Homes by rows serve the even heads for nothing. The odd ones then cost what Ulysses does.
TEST(Planner, MixesHomesAndWholeHeadsWhereHeadsDisagree) {
  const BlockMask mask = rows_and_columns(8, 12);
  EXPECT_LE(planned_volume(mask, 8, 4, Strategy::automatic),
            0.5 * planned_volume(mask, 8, 4, Strategy::ulysses));
}

TEST(Planner, EqualsUlyssesOnADenseMask) {
  EXPECT_EQ(planned_volume(BlockMask::dense(64), 8, 4, Strategy::automatic), 4 * 64 * 8 * 3 / 4);
}

TEST(Planner, KeepsBothBalanceLimitsAndCountsItsTrafficRightOnRandomMasks) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const int ranks = 2 + static_cast<int>(seed);
    const AttentionShape shape{.heads = 3 + static_cast<int>(seed % 4),
                               .text_blocks = static_cast<int>(seed % 2)};
    const BlockMask mask =
        with_text(random_mask(shape.heads, 90, 0.04 + 0.05 * seed, seed), shape.text_blocks);
    for (const Strategy strategy : {Strategy::sparsp, Strategy::automatic}) {
      SCOPED_TRACE(::testing::Message()
                   << "seed " << seed << ", strategy " << static_cast<int>(strategy));
      const Plan plan = make_plan(mask, shape, equal_ranks(ranks), strategy);
      const PlanCost cost = evaluate_plan(plan, mask, shape, equal_ranks(ranks));
      EXPECT_LE(cost.imbalance, 1.05);
      EXPECT_THAT(blocks_per_rank(plan), Each(Le(std::ceil(1.05 * mask.blocks() / ranks))));
      EXPECT_EQ(cost.bytes, demanded_bytes(plan, mask, shape));
      if (strategy == Strategy::sparsp) {
        EXPECT_THAT(plan.site, Each(plan.home));
      }
    }
  }
}

TEST(Planner, GivesAFasterCardMoreBlocksAndMoreWork) {
  Topology topology = equal_ranks(2);
  topology.ranks[0].flops *= 3;
  const BlockMask mask = rows_and_columns(4, 10);
  const Plan plan = make_plan(mask, {4}, topology, Strategy::automatic);
  EXPECT_NEAR(static_cast<double>(blocks_per_rank(plan)[0]), 75, 4);
  EXPECT_LE(evaluate_plan(plan, mask, {4}, topology).imbalance, 1.05);
}

// A dense head is the most work for the fewest bytes.
TEST(Planner, GivesTheDenseHeadToTheRankOnASlowLink) {
  Topology slow = equal_ranks(4);
  slow.ranks[2].link_bytes_per_second /= 8;
  BlockMask mask = random_mask(13, 80, 0.285, 1);
  for (int i = 0; i < 80 * 80; ++i) mask.keep(0, i / 80, i % 80);
  EXPECT_GT(std::ranges::count(make_plan(mask, {13}, slow, Strategy::automatic).site[0], 2), 70);
}

TEST(Planner, PricesASharedLinkByAllOfItsTraffic) {
  const BlockMask mask = BlockMask::dense(8);
  const Plan plan{Strategy::ulysses, 4, {0, 0, 1, 1, 2, 2, 3, 3}, {std::vector(8, 0)}, {}};
  const auto wire_seconds = [&](int shared_link) {
    const Topology topology{std::vector<RankSpeed>(4, {1e12, 1e9, shared_link}), {}};
    const PlanCost cost = evaluate_plan(plan, mask, {1}, topology);
    return cost.predicted_seconds - cost.compute_seconds;
  };
  constexpr double kBytes = 4 * 6 * 32768;
  EXPECT_NEAR(wire_seconds(-1), kBytes / 1e9, 1e-12);
  EXPECT_NEAR(wire_seconds(0), kBytes / 4e9, 1e-12);
}

TEST(Planner, GivesTheSamePlanTwice) {
  const BlockMask mask = random_mask(3, 70, 0.1, 5);
  EXPECT_EQ(make_plan(mask, {3}, equal_ranks(3), Strategy::automatic).site,
            make_plan(mask, {3}, equal_ranks(3), Strategy::automatic).site);
}

TEST(Planner, ChoosesHomesForTheMaskThatIsUsedMost) {
  const std::vector<WeightedMask> masks{{BlockMask::dense(96), 0.3},
                                        {scattered_groups(96, 2), 0.6},
                                        {random_mask(1, 96, 0.2, 1), 0.1}};
  SitePlanner planner({4}, equal_ranks(2), Strategy::automatic,
                      choose_homes(masks, {4}, equal_ranks(2), Strategy::automatic));
  EXPECT_EQ(evaluate_plan(planner.plan(masks[1].mask), masks[1].mask, {4}, equal_ranks(2)).volume,
            0);
}

TEST(Planner, PlansAMaskThatKeepsNothingOnMoreRanksThanBlocks) {
  EXPECT_EQ(planned_volume(BlockMask(2, 3), 2, 64, Strategy::automatic), 0);
}

TEST(DirectPlan, CutsHeadsOfVeryDifferentDensityUnlessTheLinkIsTheLimit) {
  BlockMask mask(5, 100);
  for (int row = 0; row < 5 * 100; ++row) {
    for (int key = 0; key <= row / 100 * 24; ++key)
      mask.keep(row / 100, row % 100, (row + key * 37) % 100);
  }
  const auto cost_with = [&](double link_rate) {
    const Topology topology{std::vector<RankSpeed>(4, {150e12, link_rate}), {}};
    const Plan plan =
        direct_plan(mask, {5}, topology, Strategy::automatic, contiguous_homes(100, topology));
    return evaluate_plan(plan, mask, {5}, topology);
  };
  EXPECT_LE(cost_with(1e12).imbalance, 1.05);
  EXPECT_LE(cost_with(1e9).volume, 5 * 4 * 75);  // as Ulysses
}

TEST(DirectPlan, LeavesAHeadAtHomeWhereCuttingItWouldMoveMore) {
  // Each rank needs 12 keys of others, which costs a head as much as going to one rank.
  BlockMask band(1, 32);
  for (int i = 0; i < 32 * 13; ++i) band.keep(0, i / 13, (i / 13 + i % 13 + 26) % 32);
  const Topology topology = equal_ranks(4);
  const Plan plan = direct_plan(band, {6}, topology, Strategy::automatic,
                                contiguous_homes(32, topology), {.most_at_home = 0.9});
  EXPECT_EQ(std::ranges::count(plan.site, plan.home), 2);
  EXPECT_EQ(evaluate_plan(plan, band, {6}, topology).volume, 6 * 96);
}

TEST(DirectPlan, SplitsDenseHeadsAmongUnequalRanks) {
  Topology topology = equal_ranks(2);
  topology.ranks[0].flops *= 3;
  const BlockMask dense = BlockMask::dense(16);
  const Plan plan =
      direct_plan(dense, {4}, topology, Strategy::automatic, contiguous_homes(16, topology));
  // Q, K, V and O of 4 blocks for three heads, and of 12 for one. At home, K and V of all 16.
  EXPECT_EQ(evaluate_plan(plan, dense, {4}, topology).volume, 4 * (3 * 4 + 12));
}

TEST(Planner, RefusesArgumentsThatDisagree) {
  const BlockMask mask = random_mask(3, 10, 0.5, 1);
  EXPECT_THAT([&] { return make_plan(mask, {4}, equal_ranks(2), Strategy::ring); },
              is_refused_with("3 heads, not 4"));
  EXPECT_THAT([&] { return make_plan(mask, {3}, equal_ranks(65), Strategy::ring); },
              is_refused_with("1 to 64"));
  EXPECT_THAT([&] { return evaluate_plan(Plan(), mask, {3}, equal_ranks(1)); },
              is_refused_with("not one for 10 blocks"));
}

}  // namespace
}  // namespace sparsp::testing
