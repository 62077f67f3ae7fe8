#include <gtest/gtest.h>

#include "attention/chunks.hpp"
#include "attention/schedule.hpp"
#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "tests/core/attention/attention_problem.hpp"

namespace sparsp::testing {
namespace {

constexpr int kSinkBlocks = 24;
constexpr int kSinkRanks = 3;
constexpr AttentionShape kSinkShape{12, 64, 64, 2};

/// Each row keeps its own block, and those from `first` on keep the last block too.
BlockMask with_sink(int first) {
  BlockMask mask(kSinkShape.heads, kSinkBlocks);
  for (int head = 0; head < kSinkShape.heads; ++head) {
    for (int query = 0; query < kSinkBlocks; ++query) {
      mask.keep(head, query, query);
      if (query >= first) mask.keep(head, query, kSinkBlocks - 1);
    }
  }
  return mask;
}

/// How many heads' K and V of one block travel, with every row at its home.
double keys_moved(const BlockMask& predicted, const BlockMask& made) {
  const Plan plan = direct_plan(predicted, kSinkShape, equal_ranks(kSinkRanks), Strategy::sparsp,
                                contiguous_homes(kSinkBlocks, equal_ranks(kSinkRanks)));
  const Schedule schedule =
      make_schedule(plan, Routing(plan, predicted), std::make_shared<BlockMask>(predicted),
                    kSinkShape, std::vector(kSinkBlocks, kSinkShape.block_size), {.chunks = 3},
                    {.is_made_on_the_way = true, .is_predicted = true});
  const auto bytes = static_cast<double>(bytes_in(with_missed_keys(schedule, plan, made)));
  return bytes / (2 * tile_bytes(kSinkShape));
}

// The last rank holds the blocks from 16 on.
TEST(PredictedSchedule, EveryKeyThatIsNeededTravelsOnce) {
  for (const int predicted : {0, 14, 15, 16})
    EXPECT_EQ(keys_moved(with_sink(predicted), with_sink(0)), 2 * kSinkShape.heads) << predicted;
}

TEST(PredictedSchedule, AKeyThatOneRowWantedWaitsForTheMask) {
  EXPECT_EQ(keys_moved(with_sink(15), with_sink(16)), 0);
}

TEST(PredictedSchedule, OnlyTheFirstChunkSendsInVain) {
  // Chunks have a quarter, a half and a quarter of the heads.
  EXPECT_EQ(keys_moved(with_sink(14), with_sink(16)), kSinkShape.heads / 4);
}

TEST(PredictedSchedule, AHeadThatNeedsAllItsKeysGoesFirst) {
  const BlockMask mask = with_sink(0);
  Plan plan = direct_plan(mask, kSinkShape, equal_ranks(kSinkRanks), Strategy::sparsp,
                          contiguous_homes(kSinkBlocks, equal_ranks(kSinkRanks)));
  constexpr int kOnOneRank = 7;
  std::ranges::fill(plan.site[kOnOneRank], 0);
  const Routing routing(plan, mask);
  EXPECT_EQ(AttentionChunks(plan, routing, mask, 3, true).rows[0].front().head, kOnOneRank);
  EXPECT_NE(AttentionChunks(plan, routing, mask, 3, false).rows[0].front().head, kOnOneRank);
}

}  // namespace
}  // namespace sparsp::testing
