#include "pass/arrangement.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "sparsity/mask_tools.hpp"
#include "support/bits.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kMostTypicalMasks = 60;
constexpr double kAssumedDensity = 0.3;

/// Each block keeps the blocks whose centres are nearest to its own.
BlockMask nearest_blocks(const TokenOrder& order, double density) {
  const int blocks = order.blocks();
  std::vector<std::array<double, 3>> centres(blocks);
  for (int block = 0; block < blocks; ++block) {
    for (const int token : order.block(block)) {
      const Axes at = coordinates_of(token, order.grid);
      for (int axis = 0; axis < 3; ++axis)
        centres[block][axis] += 1.0 * at[axis] / count_of(order.block(block));
    }
  }
  BlockMask mask(1, blocks);
  const int kept = std::clamp(static_cast<int>(std::ceil(density * blocks)), 1, blocks);
  std::vector<std::pair<double, int>> keys(blocks);
  for (int query = 0; query < blocks; ++query) {
    for (int key = 0; key < blocks; ++key) {
      const auto along = [&](int axis) { return centres[key][axis] - centres[query][axis]; };
      keys[key] = {along(0) * along(0) + along(1) * along(1) + along(2) * along(2), key};
    }
    std::ranges::nth_element(keys, keys.begin() + kept - 1);
    for (int i = 0; i < kept; ++i) mask.keep(0, query, keys[i].second);
  }
  return mask;
}

BlockMask candidates_in_turn(const BlockMask& candidates, int heads) {
  BlockMask mask(heads, candidates.blocks());
  for (int head = 0; head < heads; ++head) {
    for (int query = 0; query < mask.blocks(); ++query) {
      unite(mask.row(head, query), candidates.row(head % candidates.heads(), query));
    }
  }
  return mask;
}

FixedMask stand_in_for(const MaskRule& rule, const TokenOrder& order, int heads) {
  if (const auto* fixed = std::get_if<FixedMask>(&rule)) return *fixed;
  if (const auto* choice = std::get_if<HeadChoice>(&rule)) {
    return {"stand-in", [heads, candidates = choice->candidates] {
              return candidates_in_turn(*candidates, heads);
            }};
  }
  double density = kAssumedDensity;
  if (const auto* guarded = std::get_if<GuardedSelection>(&rule)) {
    density = guarded->error ? std::max(density, guarded->least_kept) : guarded->least_kept;
  } else if (const auto& pooled = std::get<PooledSelection>(rule);
             pooled.selection == kernels::Selection::top_k) {
    density = pooled.amount;
  }
  return {"stand-in " + std::to_string(density),
          [&order, density] { return nearest_blocks(order, density); }};
}

RankGroup contiguous_group(const Topology& all, int first, int count, int blocks) {
  RankGroup group{first, {{all.ranks.begin() + first, all.ranks.begin() + first + count}, {}}, {}};
  for (int rank = first; rank < first + count && !all.pair_bytes_per_second.empty(); ++rank) {
    const auto row = all.pair_bytes_per_second[rank].begin() + first;
    group.topology.pair_bytes_per_second.emplace_back(row, row + count);
  }
  group.home = contiguous_homes(blocks, group.topology);
  return group;
}

double layer_seconds(std::span<const WeightedMask> masks, const PassShape& pass,
                     const RankGroup& group) {
  double seconds = local_seconds(pass, group);
  for (const auto& [mask, weight] : masks) {
    const Plan plan =
        direct_plan(mask, pass.attention, group.topology, Strategy::automatic, group.home);
    seconds += weight * evaluate_plan(plan, mask, pass.attention, group.topology).predicted_seconds;
  }
  return seconds;
}

}  // namespace

PassShape pass_shape(const TransformerSizes& sizes, int block_size, Arithmetic arithmetic) {
  const auto width = static_cast<double>(sizes.width());
  return {attention_shape(sizes.heads, sizes.head_size, block_size, arithmetic), sizes.layers,
          2 * width * (6 * width + 2 * sizes.mlp_width)};
}

bool depends_on_data(const Pattern& pattern, const VideoShape& shape) {
  // Only early steps and first layers differ in kind from the rest.
  return !std::holds_alternative<FixedMask>(pattern.rule(shape.steps - 1, shape.layers - 1));
}

std::vector<WeightedMask> typical_masks(const Pattern& pattern, const VideoShape& shape,
                                        int text_blocks) {
  std::vector<FixedMask> calls;
  for (int step = 0; step < shape.steps; ++step) {
    for (int layer = 0; layer < shape.layers; ++layer) {
      calls.push_back(stand_in_for(pattern.rule(step, layer), pattern.order, shape.heads));
    }
  }
  // With too many different masks, every few calls stand for the rest. A stride that shares no
  // factor with the number of layers still meets every layer.
  std::map<std::string, std::vector<const FixedMask*>> uses;
  std::size_t stride = 0;
  do {
    if (std::gcd(++stride, shape.layers) > 1) continue;
    uses.clear();
    for (std::size_t call = 0; call < calls.size(); call += stride)
      uses[calls[call].key].push_back(&calls[call]);
  } while (uses.empty() || uses.size() > kMostTypicalMasks);
  std::vector<WeightedMask> masks;
  masks.reserve(uses.size());
  for (const auto& [key, same] : uses) {
    masks.push_back(
        {with_text(same[0]->make(), text_blocks),
         static_cast<double>(same.size()) / static_cast<double>(ceil_div(calls.size(), stride))});
  }
  return masks;
}

double local_seconds(const PassShape& pass, const RankGroup& group) {
  double slowest = 0;
  for (int rank = 0; rank < count_of(group.topology.ranks); ++rank) {
    const auto tokens =
        static_cast<double>(std::ranges::count(group.home, rank) * pass.attention.block_size);
    slowest = std::max(slowest, tokens * pass.flops_per_token /
                                    flops_of(group.topology.ranks[rank], pass.attention));
  }
  return slowest;
}

std::vector<RankGroup> arrange_ranks(std::span<const WeightedMask> masks, const PassShape& pass,
                                     const Topology& topology, Strategy strategy, bool is_guided,
                                     bool masks_are_known) {
  const int ranks = count_of(topology.ranks);
  const int blocks = masks[0].mask.blocks();
  std::vector groups{contiguous_group(topology, 0, ranks, blocks)};
  if (is_guided && strategy == Strategy::automatic && ranks > 1) {
    const std::vector halves{contiguous_group(topology, 0, ranks / 2, blocks),
                             contiguous_group(topology, ranks / 2, ranks - ranks / 2, blocks)};
    const double apart =
        std::max(layer_seconds(masks, pass, halves[0]), layer_seconds(masks, pass, halves[1]));
    if (apart < 2 * layer_seconds(masks, pass, groups[0])) groups = halves;
  }
  if (!masks_are_known) return groups;
  for (RankGroup& group : groups)
    group.home = choose_homes(masks, pass.attention, group.topology, strategy);
  return groups;
}

}  // namespace sparsp
