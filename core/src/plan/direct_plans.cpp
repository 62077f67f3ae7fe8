#include "plan/direct_plans.hpp"

#include <algorithm>
#include <numeric>

#include "plan/cost.hpp"
#include "plan/routing.hpp"
#include "plan/search_problem.hpp"
#include "support/numbers.hpp"

namespace sparsp {
namespace {

/// The share of a rank's work by which it may be off its target to avoid cutting a head in two.
constexpr double kSlack = 0.015;

struct Head {
  int index = 0;
  std::vector<int> row_work;
  std::vector<double> work_at_home;  ///< [rank]
  double work = 0;
  int volume_at_home = 0;
};

Head measure(const BlockMask& mask, int index, const Plan& plan, const Table<std::uint64_t>& held) {
  Head head{index, row_work_of(mask, index, count_of(plan.split_rows)),
            std::vector<double>(plan.ranks)};
  Table<std::uint64_t> demand(plan.ranks, mask.row_words());
  for (int query = 0; query < mask.blocks() - count_of(plan.split_rows); ++query) {
    unite(demand[plan.home[query]], mask.row(index, query));
  }
  for (int block = 0; block < mask.blocks(); ++block) {
    head.work_at_home[plan.home[block]] += head.row_work[block];
    head.work += head.row_work[block];
  }
  for (int rank = 0; rank < plan.ranks; ++rank) {
    head.volume_at_home += 2 * (count_bits(demand[rank]) - count_common(demand[rank], held[rank]));
  }
  return head;
}

/// Takes the heads that stay at home out of `heads`, and their work out of `room`.
void keep_cheap_heads_at_home(std::vector<Head>& heads, const std::vector<double>& targets,
                              std::vector<double>& room, double most_volume) {
  const int ranks = count_of(room);
  std::ranges::stable_sort(heads, {}, &Head::volume_at_home);
  std::erase_if(heads, [&](const Head& head) {
    if (head.volume_at_home > most_volume) return false;
    for (int rank = 0; rank < ranks; ++rank) {
      if (head.work_at_home[rank] > room[rank] + 2 * kSlack * targets[rank]) return false;
    }
    for (int rank = 0; rank < ranks; ++rank) room[rank] -= head.work_at_home[rank];
    return true;
  });
}

/// Gives each rank whole heads, largest first, as long as one fits.
void place_whole_heads(std::vector<Head>& heads, const std::vector<double>& targets,
                       std::vector<double>& room, Plan& plan) {
  std::ranges::stable_sort(heads, std::greater(), [](const Head& head) {
    return std::pair(head.work, head.volume_at_home);
  });
  std::erase_if(heads, [&](const Head& head) {
    const auto rank = static_cast<int>(std::ranges::max_element(room) - room.begin());
    if (head.work > room[rank] + kSlack * targets[rank]) return false;
    room[rank] -= head.work;
    std::ranges::fill(plan.site[head.index], rank);
    return true;
  });
}

void cut_head(const Head& head, const std::vector<double>& targets, std::vector<double>& room,
              Plan& plan) {
  std::vector<int> rows(plan.home.size());
  std::iota(rows.begin(), rows.end(), 0);
  double left = head.work;
  while (!rows.empty()) {
    const auto rank = static_cast<int>(std::ranges::max_element(room) - room.begin());
    const bool takes_all = left <= room[rank] + kSlack * targets[rank];
    // Its own rows cost a rank nothing to fetch, and their neighbours need the same keys.
    std::ranges::stable_sort(rows, std::greater(), [&](int row) {
      return (plan.home[row] - rank + plan.ranks) % plan.ranks;
    });
    do {
      plan.site[head.index][rows.back()] = rank;
      room[rank] -= head.row_work[rows.back()];
      left -= head.row_work[rows.back()];
      rows.pop_back();
    } while (!rows.empty() && (takes_all || room[rank] >= 0.5 * head.row_work[rows.back()]));
  }
}

void choose_sites(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
                  PlanHints hints, Plan& plan) {
  const Table<std::uint64_t> held = blocks_by_rank(plan.home, plan.ranks);
  std::vector<Head> heads;
  double work = 0;
  for (int index = 0; index < count_of(plan.site); ++index) {
    heads.push_back(index > 0 && mask.heads() == 1 ? heads[0] : measure(mask, index, plan, held));
    heads.back().index = index;
    work += heads.back().work;
  }
  std::vector<double> targets = speed_shares(topology);
  // Ranks take heads as they take tokens, so this share of a head's blocks is on its rank already.
  const double share_in_place =
      std::inner_product(targets.begin(), targets.end(), targets.begin(), 0.0);
  const double volume_on_one_rank = 4 * (1 - share_in_place) * mask.blocks();
  for (double& target : targets) target *= work;
  std::vector<double> room = targets;
  keep_cheap_heads_at_home(heads, targets, room, hints.most_at_home * volume_on_one_rank);
  place_whole_heads(heads, targets, room, plan);
  if (heads.empty()) return;

  // A head that is cut evens the work, but sends its keys to each part.
  const Plan at_home = plan;
  Plan uncut = plan;
  for (std::vector<double> left = room; const Head& head : heads) {
    const auto roomiest = std::ranges::max_element(left);
    *roomiest -= head.work;
    std::ranges::fill(uncut.site[head.index], roomiest - left.begin());
  }
  for (const Head& head : heads) cut_head(head, targets, room, plan);
  const auto cost_of = [&](const Plan& one) {
    return evaluate_in_detail(one, mask, shape, topology, hints.share);
  };
  DetailedCost best = cost_of(plan);
  if (DetailedCost whole = cost_of(uncut); whole.predicted_seconds < best.predicted_seconds) {
    plan = uncut;
    best = std::move(whole);
  }
  const DetailedCost staying = cost_of(at_home);
  if (staying.volume < best.volume && staying.imbalance <= kWorkLimit &&
      staying.predicted_seconds <= kPredictionTie * best.predicted_seconds)
    plan = at_home;
}

}  // namespace

std::vector<int> contiguous_homes(int blocks, const Topology& topology) {
  const std::vector<double> shares = speed_shares(topology);
  std::vector<int> home(blocks);
  int rank = 0;
  double end = shares[0] * blocks;
  for (int block = 0; block < blocks; ++block) {
    while (block >= end - 1e-9 && rank + 1 < count_of(shares)) end += shares[++rank] * blocks;
    home[block] = rank;
  }
  return home;
}

Plan direct_plan(const BlockMask& mask, const AttentionShape& shape, const Topology& topology,
                 Strategy strategy, std::vector<int> home, PlanHints hints) {
  Plan plan{strategy, count_of(topology.ranks), std::move(home), {}, {}};
  plan.site.assign(shape.heads, plan.home);
  if (plan.ranks == 1 || strategy == Strategy::ring || strategy == Strategy::gather) return plan;
  if (strategy == Strategy::ulysses) {
    for (int head = 0; head < shape.heads; ++head) {
      std::ranges::fill(plan.site[head], head * plan.ranks / shape.heads);
    }
    return plan;
  }
  plan.split_rows.resize(shape.text_blocks);
  std::iota(plan.split_rows.begin(), plan.split_rows.end(), mask.blocks() - shape.text_blocks);
  if (strategy == Strategy::automatic) choose_sites(mask, shape, topology, hints, plan);
  return plan;
}

}  // namespace sparsp
