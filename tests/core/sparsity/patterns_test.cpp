#include <numeric>
#include <set>

#include "sparsity/pattern.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

BlockMask mask_of(const Pattern& pattern, int step, int layer) {
  return std::get<FixedMask>(pattern.rule(step, layer)).make();
}

/// Keeps a pair of blocks if any pair of their tokens attends.
BlockMask from_tokens(const TokenOrder& order, const std::function<bool(Axes, Axes)>& attends) {
  BlockMask mask(1, order.blocks());
  for (int i = 0; i < count_of(order.tokens); ++i) {
    for (int j = 0; j < count_of(order.tokens); ++j) {
      if (attends(coordinates_of(order.tokens[i], order.grid),
                  coordinates_of(order.tokens[j], order.grid))) {
        mask.keep(0, i / order.block_size, j / order.block_size);
      }
    }
  }
  return mask;
}

bool head_equals(const BlockMask& mask, int head, const BlockMask& expected) {
  return std::ranges::equal(
      mask.words().subspan(head * expected.words().size(), expected.words().size()),
      expected.words());
}

TEST(Patterns, OrderEveryTokenExactlyOnce) {
  for (const Axes grid : {Axes{1, 1, 1}, {5, 7, 9}, {21, 30, 52}}) {
    std::vector<int> all(volume_of(grid));
    std::iota(all.begin(), all.end(), 0);
    for (const char* name :
         {"auto", "dense", "window", "radial", "spatial-temporal", "top-k", "top-p"}) {
      std::vector<int> tokens = make_pattern(name, {grid, 2, 2, 2}).order.tokens;
      std::ranges::sort(tokens);
      EXPECT_EQ(tokens, all) << name;
    }
  }
}

TEST(Patterns, CompactBlocksAreCubesWhereTheGridAllows) {
  for (const TokenOrder& order :
       {compact_order({8, 16, 16}, 64), cubic_order({12, 20, 24}, 64, 0)}) {
    for (int block = 0; block < order.blocks(); ++block) {
      std::set<Axes> cubes;
      for (const int token : order.block(block)) {
        const Axes at = coordinates_of(token, order.grid);
        cubes.insert({at[0] / 4, at[1] / 4, at[2] / 4});
      }
      EXPECT_EQ(cubes.size(), 1) << block;
    }
  }
}

TEST(Patterns, WindowSlidesInwardsAtTheEdgesOfARaggedGrid) {
  const Pattern pattern =
      make_pattern("window:tile=2x4x4,size=3x1x3,dense-steps=0", {{9, 10, 18}, 2, 1, 1});
  const auto near = [](int query, int key, int tiles) {
    return std::abs(std::clamp(query, 1, tiles - 2) - key) <= 1;
  };
  EXPECT_EQ(mask_of(pattern, 0, 0), from_tokens(pattern.order, [&](Axes q, Axes k) {
              return near(q[0] / 2, k[0] / 2, 5) && q[1] / 4 == k[1] / 4 &&
                     near(q[2] / 4, k[2] / 4, 5);
            }));
}

TEST(Patterns, WindowTableGivesEachStepAndHeadItsOwn) {
  TemporaryFolder folder;
  const auto table = folder.write(
      "a,b.json", R"({"0_0_0":[2,2,2], "0_0_1":[2,2,2], "1_0_0":[1,2,2], "1_0_1":[2,1,1]})");
  const Pattern pattern = make_pattern("sta:file=" + table.string(), {{8, 8, 8}, 2, 1, 4});
  EXPECT_EQ(mask_of(pattern, 1, 0).density(), 1);
  const BlockMask late = mask_of(pattern, 2, 0);
  EXPECT_TRUE(head_equals(
      late, 0, from_tokens(pattern.order, [](Axes q, Axes k) { return q[0] / 4 == k[0] / 4; })));
  EXPECT_TRUE(head_equals(late, 1, from_tokens(pattern.order, [](Axes q, Axes k) {
                            return q[1] / 4 == k[1] / 4 && q[2] / 4 == k[2] / 4;
                          })));
}

TEST(Patterns, SpatialAndTemporalHeadsKeepABandInTheirOwnOrder) {
  const Pattern pattern = make_pattern("spatial-temporal:keep=0.2", {{7, 12, 20}, 2, 2, 1});
  const BlockMask candidates = *std::get<HeadChoice>(pattern.rule(0, 1)).candidates;
  for (const int head : {0, 1}) {
    const auto place = [&](Axes at) {
      return head == 0 ? at[0] * 240 + at[1] * 20 + at[2] : (at[1] * 20 + at[2]) * 7 + at[0];
    };
    // 1680 * (1 - sqrt(0.8)) is 177, which rounds up to three blocks.
    const auto attends = [&](Axes q, Axes k) {
      return std::abs(place(q) - place(k)) <= 192 || place(k) < 240;
    };
    EXPECT_TRUE(head_equals(candidates, head, from_tokens(pattern.order, attends))) << head;
  }
}

TEST(Patterns, RadialHasTheDensityOfItsAuthorsMask) {
  const BlockMask mask = mask_of(make_pattern("radial", {{18, 48, 80}, 40, 2, 1}), 0, 1);
  EXPECT_NEAR(mask.density(), 0.2871, 5e-5);
}

TEST(Patterns, StayDenseForTheFirstStepsAndLayers) {
  const Pattern pattern = make_pattern("radial", {{9, 16, 16}, 4, 5, 50});
  EXPECT_EQ(mask_of(pattern, 11, 3).density(), 1);
  EXPECT_EQ(mask_of(pattern, 30, 0).density(), 1);
  EXPECT_LT(mask_of(pattern, 12, 1).density(), 1);
}

TEST(Patterns, NameWhatIsWrongWithTheirOptions) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "unknown sparsity pattern"},
      {"sliding", "use one of auto, guarded, dense"},
      {"auto:0.9", "key=value"},
      {"auto:quality=0.99", "as in auto:error="},
      {"auto:error=1.5", "at most 1"},
      {"auto:keep=nan", "at most 1"},
      {"top-k:p=0.5", "it has block, keep, dense-steps, dense-layers"},
      {"window:size=3x3", "as in 3x3x5"},
      {"window:tile=0x1x1", "as in 3x3x5"},
      {"dense:block=32", "64 or 128"},
      {"radial:dense-steps=-1", "whole number"},
      {"missing.npy", "cannot read missing.npy"},
      {"npy", "needs file="}};
  for (const auto& example : cases) {
    EXPECT_THAT([&] { return make_pattern(example.first, {{4, 8, 8}, 2, 2, 2}); },
                is_refused_with(example.second));
  }
}

}  // namespace
}  // namespace sparsp::testing
