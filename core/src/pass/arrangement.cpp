#include "pass/arrangement.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "pass/layer_time.hpp"
#include "plan/direct_plans.hpp"
#include "sparsity/mask_tools.hpp"
#include "support/bits.hpp"

namespace sparsp {
namespace {

constexpr std::size_t kMostTypicalMasks = 60;
constexpr double kAssumedDensity = 0.3;

/// Summaries and the guard, as a share of dense attention.
constexpr double kCostOfTheGuard = 0.05;

struct StandIn : FixedMask {
  double kept = 1;
  double making = 0;
};

BlockMask candidates_in_turn(const BlockMask& candidates, int heads) {
  BlockMask mask(heads, candidates.blocks());
  for (int head = 0; head < heads; ++head) {
    for (int query = 0; query < mask.blocks(); ++query) {
      unite(mask.row(head, query), candidates.row(head % candidates.heads(), query));
    }
  }
  return mask;
}

StandIn stand_in_for(const MaskRule& rule, const TokenOrder& order, int heads) {
  if (const auto* fixed = std::get_if<FixedMask>(&rule)) return {*fixed};
  if (const auto* choice = std::get_if<HeadChoice>(&rule)) {
    return {{"stand-in", [heads, candidates = choice->candidates] {
               return candidates_in_turn(*candidates, heads);
             }}};
  }
  double density = kAssumedDensity;
  if (const auto* guarded = std::get_if<GuardedSelection>(&rule)) {
    density = guarded->error ? std::max(density, guarded->least_kept) : guarded->least_kept;
  } else if (const auto& pooled = std::get<PooledSelection>(rule);
             pooled.selection == kernels::Selection::top_k) {
    density = pooled.amount;
  }
  return {{"stand-in " + std::to_string(density), dense_mask(order.blocks()).make},
          density,
          std::holds_alternative<GuardedSelection>(rule) ? kCostOfTheGuard : 0};
}

RankGroup contiguous_group(const Topology& all, int first, int count, int blocks) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  RankGroup group{first, topology_among(all, ranks), {}};
  group.home = contiguous_homes(blocks, group.topology);
  return group;
}

/// Each rank projects all keys and values whatever its share, so a slow one takes fewer tokens.
std::vector<int> homes_for_gather(std::span<const WeightedMask> masks, const PassShape& pass,
                                  Topology topology) {
  const AttentionShape& shape = pass.attention;
  const int blocks = masks[0].mask.blocks();
  const double projecting = projection_flops_per_block(shape);
  double shared = pass.flops_per_token * shape.block_size - projecting;
  const double slower =
      flops_of(topology.ranks[0], shape) / attention_flops_of(topology.ranks[0], shape);
  for (const WeightedMask& one : masks)
    shared += one.weight * (one.kept * one.mask.density() + one.making) * blocks * shape.heads *
              flops_per_entry(shape) * slower;
  const std::vector<double> shares = speed_shares(topology);
  for (int rank = 0; rank < count_of(shares); ++rank) {
    topology.ranks[rank].flops = std::max(
        shares[rank] * (shared + count_of(shares) * projecting) - projecting, shared / blocks);
  }
  return contiguous_homes(blocks, topology);
}

/// `group` has contiguous homes.
RankGroup under(Strategy strategy, std::span<const WeightedMask> masks, const PassShape& pass,
                const RankGroup& group, bool searches) {
  RankGroup timed = group;
  timed.strategy = strategy;
  if (strategy == Strategy::gather) {
    timed.home = homes_for_gather(masks, pass, group.topology);
  } else if (searches) {
    timed.home = choose_homes(masks, pass.attention, group.topology, strategy);
  }
  for (const WeightedMask& one : masks) {
    const Plan plan =
        direct_plan(one.mask, pass.attention, group.topology, strategy, timed.home, {one.kept});
    const LayerTime layer(pass, group.topology, plan, one);
    timed.layer_seconds += one.weight * layer.seconds;
    timed.computing_seconds += one.weight * layer.compute_seconds;
    timed.link_has_time &= layer.link_has_time;
  }
  return timed;
}

RankGroup fastest_way(std::span<const WeightedMask> masks, const PassShape& pass,
                      const RankGroup& group) {
  RankGroup best = under(Strategy::automatic, masks, pass, group, false);
  if (group.topology.ranks.size() == 1) return best;
  for (const Strategy other : {Strategy::gather, Strategy::ring, Strategy::ulysses}) {
    const RankGroup rival = under(other, masks, pass, group, false);
    if (rival.layer_seconds < best.layer_seconds) best = rival;
  }
  return best;
}

}  // namespace

PassShape pass_shape(const TransformerSizes& sizes, int block_size, Arithmetic arithmetic) {
  AttentionShape attention = attention_shape(sizes.heads, sizes.head_size, block_size, arithmetic);
  attention.input_width = sizes.own_token_width;
  const std::int64_t outputs =
      sizes.attention_matrices * sizes.width() + std::int64_t{sizes.mlp_matrices} * sizes.mlp_width;
  return {attention, sizes.layers, 2 * static_cast<double>(sizes.token_width() * outputs)};
}

bool depends_on_data(const Pattern& pattern, const VideoShape& shape) {
  // Only early steps and first layers differ in kind from the rest.
  return !std::holds_alternative<FixedMask>(pattern.rule(shape.steps - 1, shape.layers - 1));
}

std::vector<WeightedMask> typical_masks(const Pattern& pattern, const VideoShape& shape,
                                        int text_blocks) {
  std::vector<StandIn> calls;
  for (int step = 0; step < shape.steps; ++step) {
    for (int layer = 0; layer < shape.layers; ++layer) {
      calls.push_back(stand_in_for(pattern.rule(step, layer), pattern.order, shape.heads));
    }
  }
  // With too many different masks, every few calls stand for the rest. A stride that shares no
  // factor with the number of layers still meets every layer.
  std::map<std::string, std::vector<const StandIn*>> uses;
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
         static_cast<double>(same.size()) / static_cast<double>(ceil_div(calls.size(), stride)),
         same[0]->kept, same[0]->making});
  }
  return masks;
}

std::vector<RankGroup> arrange_ranks(std::span<const WeightedMask> masks, const PassShape& pass,
                                     const Topology& topology, Strategy strategy, bool is_guided,
                                     bool masks_are_known) {
  const int ranks = count_of(topology.ranks);
  const int blocks = masks[0].mask.blocks();
  std::vector groups{contiguous_group(topology, 0, ranks, blocks)};
  if (strategy != Strategy::automatic)
    return {under(strategy, masks, pass, groups[0], masks_are_known)};
  const auto seconds_of = [&](const RankGroup& group) {
    return fastest_way(masks, pass, group).layer_seconds;
  };
  if (is_guided && ranks > 1) {
    const std::vector halves{contiguous_group(topology, 0, ranks / 2, blocks),
                             contiguous_group(topology, ranks / 2, ranks - ranks / 2, blocks)};
    const double first = seconds_of(halves[0]);
    const double second = seconds_of(halves[1]);
    const double apart = topology.shares_processor ? (first + second) / 2 : std::max(first, second);
    if (apart < 2 * seconds_of(groups[0])) groups = halves;
  }
  for (RankGroup& group : groups) {
    // Memory is planned without a search, so a search must not change the strategy.
    const RankGroup best = fastest_way(masks, pass, group);
    group = masks_are_known && best.strategy == strategy ? under(strategy, masks, pass, group, true)
                                                         : best;
  }
  return groups;
}

}  // namespace sparsp
