#include "plan/planner.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "plan/cost.hpp"
#include "plan/direct_plans.hpp"
#include "plan/home_search.hpp"

namespace sparsp {
namespace {

/// Where the wire is hidden, even work is worth more than the last bytes. Both limits are tried.
constexpr std::array kWorkLimits{kSearchLimit, 1.01};
/// Past this, a search would take longer than it could save.
constexpr int kMostSearchedBlocks = 2048;
constexpr int kMostSampledHeads = 48;
constexpr int kMostRememberedPatterns = 256;

bool is_worth_searching(const BlockMask& mask, const Topology& topology, Strategy strategy) {
  return (strategy == Strategy::automatic || strategy == Strategy::sparsp) &&
         topology.ranks.size() > 1 && mask.blocks() <= kMostSearchedBlocks && mask.density() < 1;
}

/// Small problems need few moves, and many ranks make each one dearer.
double effort_for(int blocks, const Topology& topology) {
  return std::min(1.0, blocks * blocks / 4e4) * std::min(1.0, 8.0 / count_of(topology.ranks));
}

/// Of those within the balance limit and 3% of Ulysses' traffic, or else nearest to that.
Plan fastest(std::vector<Plan> plans, const BlockMask& mask, const AttentionShape& shape,
             const Topology& topology) {
  std::vector<PlanCost> costs;
  costs.reserve(plans.size());
  for (const Plan& plan : plans) costs.push_back(evaluate_plan(plan, mask, shape, topology));
  const double ranks = count_of(topology.ranks);
  const double most_volume = 1.03 * 4 * mask.blocks() * shape.heads * (ranks - 1) / ranks;
  const auto balance = [&](const PlanCost& cost) {
    return std::pair(std::max(cost.imbalance, kWorkLimit), std::max(cost.volume, most_volume));
  };
  const double quickest = std::ranges::min_element(costs, {}, [&](const PlanCost& cost) {
                            return std::pair(balance(cost), cost.predicted_seconds);
                          })->predicted_seconds;
  const auto best = std::ranges::min_element(costs, {}, [&](const PlanCost& cost) {
    return std::tuple(balance(cost), cost.predicted_seconds > kPredictionTie * quickest,
                      cost.volume);
  });
  return std::move(plans[best - costs.begin()]);
}

Plan with_sites(Plan plan, const std::vector<SearchHead>& heads, const BlockGroups& groups) {
  for (std::size_t head = 0; head < heads.size(); ++head)
    plan.site[head] = groups.to_blocks(heads[head].site);
  return plan;
}

Placement search(const std::vector<SharedPattern>& heads, const RankLimits& limits,
                 const Topology& topology, Strategy strategy) {
  const int count = heads[0]->blocks();
  return (strategy == Strategy::sparsp ? search_homes_alone : search_homes_and_sites)(
      heads, limits, contiguous_homes(count, topology), effort_for(count, topology));
}

}  // namespace

std::vector<int> choose_homes(std::span<const WeightedMask> masks, const AttentionShape& shape,
                              const Topology& topology, Strategy strategy) {
  const int blocks = masks[0].mask.blocks();
  std::vector<const WeightedMask*> sparse;
  int group_blocks = 0;
  double total = 0;
  for (const WeightedMask& entry : masks) {
    if (!is_worth_searching(entry.mask, topology, strategy)) continue;
    sparse.push_back(&entry);
    group_blocks = std::gcd(group_blocks, blocks_per_group(entry.mask, shape.text_blocks));
    total += entry.weight;
  }
  if (sparse.empty()) return contiguous_homes(blocks, topology);

  // One made-up layer stands for the run: its heads are drawn evenly from all of the masks' heads.
  const BlockGroups groups{blocks, shape.text_blocks, std::max(group_blocks, 1)};
  PatternSet patterns;
  std::vector<std::pair<SharedPattern, double>> weights;
  for (const WeightedMask* entry : sparse) {
    for (const SharedPattern& head :
         patterns.heads_of(groups.to_groups(entry->mask), shape.heads, groups.text_groups())) {
      auto known = std::ranges::find(weights, head, &std::pair<SharedPattern, double>::first);
      (known != weights.end() ? *known : weights.emplace_back(head, 0)).second +=
          entry->weight / total / shape.heads;
    }
  }
  const int count = sparse.size() == 1 ? shape.heads : kMostSampledHeads;
  std::vector<SharedPattern> heads;
  double covered = 0;
  for (const auto& [pattern, weight] : weights)
    heads.resize(std::lround((covered += weight) * count), pattern);
  return groups.to_blocks(search(heads, groups.limits(topology), topology, strategy).home);
}

SitePlanner::Search::Search(const Topology& topology, const std::vector<int>& home, int text_blocks,
                            int blocks_in_group)
    : groups{count_of(home), text_blocks, blocks_in_group},
      limits(groups.limits(topology)),
      layouts(limits) {
  layouts.set_homes(groups.to_groups(home));
}

SitePlanner::SitePlanner(const AttentionShape& shape, Topology topology, Strategy strategy,
                         std::vector<int> home)
    : shape_(shape), topology_(std::move(topology)), strategy_(strategy), home_(std::move(home)) {}

Plan SitePlanner::plan(const BlockMask& mask) {
  std::vector plans{direct_plan(mask, shape_, topology_, strategy_, home_)};
  if (strategy_ != Strategy::automatic || !is_worth_searching(mask, topology_, strategy_))
    return plans[0];
  const int group_blocks = std::gcd(blocks_per_group(mask, shape_.text_blocks),
                                    blocks_per_group(home_, shape_.text_blocks));
  if (!search_ || search_->groups.group_blocks != group_blocks ||
      search_->patterns.size() > kMostRememberedPatterns) {
    search_ = std::make_unique<Search>(topology_, home_, shape_.text_blocks, group_blocks);
  }
  const BlockGroups& groups = search_->groups;
  auto heads = without_sites(
      search_->patterns.heads_of(groups.to_groups(mask), shape_.heads, groups.text_groups()));
  const std::int64_t rows = std::int64_t{shape_.heads} * groups.count();
  Rng rng(1);
  search_->layouts.choose(heads, 2, std::int64_t{4000} * shape_.heads, rng);
  Annealer annealer(search_->limits, groups.to_groups(home_), std::move(heads));
  for (const double limit : kWorkLimits) {
    annealer.cool({std::int64_t{20} * rows, 0.2, 0.05, limit}, rng);
    plans.push_back(with_sites(plans[0], annealer.heads(), groups));
  }
  return fastest(std::move(plans), mask, shape_, topology_);
}

Plan make_plan(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
               Strategy strategy) {
  check_problem(mask, shape, topology);
  std::vector plans{
      direct_plan(mask, shape, topology, strategy, contiguous_homes(mask.blocks(), topology))};
  if (!is_worth_searching(mask, topology, strategy)) return plans[0];
  const BlockGroups groups{mask.blocks(), shape.text_blocks,
                           blocks_per_group(mask, shape.text_blocks)};
  const RankLimits limits = groups.limits(topology);
  const auto heads =
      PatternSet().heads_of(groups.to_groups(mask), shape.heads, groups.text_groups());
  const Placement found = search(heads, limits, topology, strategy);
  Plan at_home = direct_plan(mask, shape, topology, Strategy::sparsp, groups.to_blocks(found.home));
  if (strategy == Strategy::sparsp) return at_home;

  plans.push_back(with_sites(at_home, found.heads, groups));
  Rng rng(1);
  Annealer annealer(limits, found.home, found.heads);
  annealer.cool({std::int64_t{200} * shape.heads * heads[0]->blocks(), 0.2, 0.05, kWorkLimits[1]},
                rng);
  plans.push_back(with_sites(at_home, annealer.heads(), groups));
  for (Plan& plan : plans) plan.strategy = strategy;
  return fastest(std::move(plans), mask, shape, topology);
}

}  // namespace sparsp
