#include "plan/home_search.hpp"

#include <algorithm>
#include <numeric>

#include "plan/head_layouts.hpp"
#include "plan/partition.hpp"
#include "plan/spectral_cuts.hpp"

// Both searches are tournaments: many starts get a little work, and the best few get more.

namespace sparsp {
namespace {

std::vector<SearchHead> distinct_heads(const std::vector<SharedPattern>& heads) {
  std::vector<SearchHead> distinct;
  for (const SharedPattern& pattern : heads) {
    const auto known = std::ranges::find(distinct, pattern, &SearchHead::pattern);
    ++(known != distinct.end() ? *known : distinct.emplace_back(SearchHead{pattern, {}, 0})).copies;
  }
  return distinct;
}

/// Runs of consecutive blocks, with about equal work. The ends of a video have short rows, but a
/// rank there may take only so many more blocks.
std::vector<int> runs_of_equal_work(const std::vector<SearchHead>& heads,
                                    const RankLimits& limits) {
  const int blocks = heads[0].pattern->blocks();
  std::vector<double> work(blocks);
  for (const SearchHead& head : heads) {
    for (int block = 0; block < blocks; ++block)
      work[block] += head.copies * head.pattern->row_work[block];
  }
  const double total = std::accumulate(work.begin(), work.end(), 1.0);
  std::vector<int> home;
  for (double limit = 1; count_of(home) < blocks; limit *= 1.005) {
    home.clear();
    for (int rank = 0; rank < limits.ranks(); ++rank) {
      double room = limit * total * limits.shares[rank];
      for (int count = 0; count < limits.most_blocks[rank] && count_of(home) < blocks; ++count) {
        room -= work[home.size()];
        if (room < 0) break;
        home.push_back(rank);
      }
    }
    if (limit > 2) home.resize(blocks, limits.ranks() - 1);
  }
  return home;
}

/// Heads disagree about which blocks belong together, so each start listens to another mix of them.
std::vector<Placement> starting_homes(const std::vector<SearchHead>& distinct,
                                      const RankLimits& limits, const std::vector<int>& contiguous,
                                      int count, Rng& rng) {
  std::vector<Placement> starts{{contiguous}, {runs_of_equal_work(distinct, limits)}};
  for (std::vector<int>& home : spectral_homes(distinct, limits, 40 * count, count / 3))
    starts.push_back({std::move(home)});
  for (int start = 1; count_of(starts) < count; ++start) {
    std::vector<WeightedPattern> mix;
    mix.reserve(distinct.size());
    for (const SearchHead& head : distinct) {
      mix.push_back(
          {head.pattern.get(), head.copies * (start == 1 ? 1 : std::pow(rng.unit(), 3) + 1e-3)});
    }
    starts.push_back({BlockGraph(mix).partition(limits.shares, start)});
  }
  return starts;
}

void keep_best(std::vector<Placement>& placements, std::size_t count) {
  std::ranges::stable_sort(placements, {}, &Placement::score);
  placements.resize(std::min(placements.size(), count));
}

void keep_if_better(Placement& placement, const Annealer& annealer) {
  const double score = annealer.score(kSearchLimit);
  if (placement.heads.empty() || score < placement.score)
    placement = {annealer.home(), annealer.heads(), score};
}

/// Moves on longer rows take longer, so there are fewer of them.
std::int64_t moves_for(double count, const std::vector<int>& home) {
  return static_cast<std::int64_t>(count * std::min(1.0, 300.0 / count_of(home)));
}

}  // namespace

Placement search_homes_alone(const std::vector<SharedPattern>& heads, const RankLimits& limits,
                             const std::vector<int>& contiguous, double effort) {
  Rng rng(1);
  std::vector<SearchHead> distinct = distinct_heads(heads);
  const auto improve = [&](Placement& placement, double moves, double heat) {
    for (SearchHead& head : distinct) head.site = placement.home;
    Annealer annealer(limits, placement.home, distinct);
    keep_if_better(placement, annealer);
    const double unit = count_of(heads);
    annealer.cool({moves_for(moves * effort / count_of(distinct), contiguous), heat * unit,
                   0.02 * unit, kSearchLimit, 1},
                  rng);
    keep_if_better(placement, annealer);
  };
  std::vector<Placement> placements =
      starting_homes(distinct, limits, contiguous, 3 + static_cast<int>(14 * effort), rng);
  for (int i = 0; i < count_of(placements); ++i)
    improve(placements[i], 2e5, i % 2 == 0 ? 0.1 : 0.3);
  keep_best(placements, 3);
  for (Placement& placement : placements) {
    for (const double heat : {0.15, 0.4}) improve(placement, 1e6, heat);
  }
  keep_best(placements, 1);
  return {placements[0].home, {}, placements[0].score};
}

Placement search_homes_and_sites(const std::vector<SharedPattern>& heads, const RankLimits& limits,
                                 const std::vector<int>& contiguous, double effort) {
  Rng rng(1);
  HeadLayouts layouts(limits);
  const auto lay_out = [&](Placement& placement, std::vector<SearchHead> partial, double moves) {
    const auto picks = static_cast<std::int64_t>(moves / 6 * std::min(1.0, 8.0 / limits.ranks()));
    layouts.choose(partial, 0.5 + 2 * rng.unit(), picks, rng);
    Annealer annealer(limits, placement.home, std::move(partial));
    annealer.cool({moves_for(moves, contiguous), 0.3, 0.05, kSearchLimit, 0.3 / count_of(heads)},
                  rng);
    keep_if_better(placement, annealer);
  };
  std::vector<Placement> placements = starting_homes(distinct_heads(heads), limits, contiguous,
                                                     3 + static_cast<int>(12 * effort), rng);
  for (const auto& [moves, survivors] : {std::pair(3e5, 6), {6e5, 3}, {1e6, 2}, {1e6, 1}}) {
    for (Placement& placement : placements) {
      layouts.set_homes(placement.home);
      lay_out(placement, without_sites(heads), moves * effort);
    }
    keep_best(placements, survivors);
  }
  // Then the winner has a few heads at a time taken out, and laid out anew around the rest.
  Placement& best = placements[0];
  for (int round = 0; round < 60 * effort; ++round) {
    if (round % 10 == 0) layouts.set_homes(best.home);
    std::vector<SearchHead> partial = best.heads;
    for (int i = 2 + rng.below(4); i > 0; --i) partial[rng.below(count_of(heads))].site.clear();
    lay_out(best, std::move(partial), 1e5);
  }
  return best;
}

}  // namespace sparsp
