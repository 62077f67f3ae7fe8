#include "plan/head_layouts.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "plan/partition.hpp"
#include "plan/routing.hpp"

namespace sparsp {
namespace {

/// How much of the score is the busiest link's, and not the sum's.
constexpr double kBusiestLinkWeight = 0.02;

/// Every small count, and then ever fewer.
bool is_tried(int parts, int ranks) {
  return parts <= 6 || parts == ranks || std::has_single_bit(static_cast<unsigned>(parts));
}

}  // namespace

/// The totals of one layout for each head.
class HeadLayouts::Mix {
 public:
  Mix(const RankLimits& limits, double work, double rows, double work_limit)
      : loads_(limits.ranks()),
        received_(limits.ranks()),
        rows_per_work_(rows / std::max(work, 1.0)) {
    for (const double share : limits.shares) most_.push_back(work_limit * share * work);
  }

  void add(const Layout& layout, double sign) {
    traffic_ += sign * layout.traffic;
    for (std::size_t rank = 0; rank < loads_.size(); ++rank) {
      loads_[rank] += sign * layout.loads[rank];
      received_[rank] += sign * layout.received[rank];
    }
  }

  /// Rows that are too many will have to move one by one, at about `row_price` each.
  [[nodiscard]] double score(double row_price) const {
    double excess = 0;
    for (std::size_t rank = 0; rank < loads_.size(); ++rank)
      excess += std::max(loads_[rank] - most_[rank], 0.0);
    return std::lerp(traffic_, std::ranges::max(received_) * count_of(received_),
                     kBusiestLinkWeight) +
           row_price * excess * rows_per_work_;
  }

 private:
  std::vector<double> loads_, received_, most_;
  double rows_per_work_;
  double traffic_ = 0;
};

void HeadLayouts::set_homes(std::vector<int> home) {
  home_ = std::move(home);
  ++homes_seen_;
  held_ = blocks_by_rank(home_, limits_.ranks());
  for (auto& entry : stocks_) entry.second.layouts.clear();
}

Table<std::uint64_t> HeadLayouts::demand_of(const HeadPattern& pattern,
                                            const std::vector<int>& site) const {
  Table<std::uint64_t> keys = held_;
  for (int row = 0; row < pattern.blocks(); ++row) unite(keys[site[row]], pattern.rows[row]);
  return keys;
}

HeadLayouts::Layout HeadLayouts::measure(const HeadPattern& pattern, std::vector<int> site) const {
  const int ranks = limits_.ranks();
  const Table<std::uint64_t> keys = demand_of(pattern, site);
  Layout layout{std::move(site), std::vector<double>(ranks), std::vector<double>(ranks)};
  for (int row = 0; row < pattern.blocks(); ++row) {
    layout.loads[layout.site[row]] += pattern.row_work[row];
    if (layout.site[row] == home_[row]) continue;
    layout.received[layout.site[row]] += 0.5;
    layout.received[home_[row]] += 0.5;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    layout.received[rank] += count_bits(keys[rank]) - count_bits(held_[rank]) +
                             (layout.loads[rank] > 0 ? limits_.text_blocks : 0);
    layout.traffic += layout.received[rank] *= limits_.link_costs[rank];
  }
  return layout;
}

void HeadLayouts::add(Stock& stock, const HeadPattern& pattern, std::vector<int> site) const {
  Layout layout = measure(pattern, std::move(site));
  const auto same = std::ranges::equal_range(stock.layouts, layout.traffic, {}, &Layout::traffic);
  if (std::ranges::count(same, layout.loads, &Layout::loads) == 0)
    stock.layouts.insert(same.end(), std::move(layout));
}

/// A row whose keys are all at its home anyway need not travel.
void HeadLayouts::add_with_rows_sent_home(Stock& stock, const HeadPattern& pattern,
                                          std::vector<int> site) const {
  add(stock, pattern, site);
  const Table<std::uint64_t> keys = demand_of(pattern, site);
  bool changed = false;
  for (int row = 0; row < pattern.blocks(); ++row) {
    if (site[row] == home_[row] ||
        count_common(pattern.rows[row], keys[home_[row]]) < count_bits(pattern.rows[row]))
      continue;
    site[row] = home_[row];
    changed = true;
  }
  if (changed) add(stock, pattern, std::move(site));
}

/// Cuts made by joining, again and again, the two homes that share the most keys.
std::vector<std::vector<int>> HeadLayouts::merged_homes(const HeadPattern& pattern,
                                                        Rng& rng) const {
  std::vector<std::vector<int>> cuts;
  std::vector<int> part = home_;
  Table<std::uint64_t> keys = demand_of(pattern, part);
  for (int parts = limits_.ranks(); parts > 2; --parts) {
    std::tuple<double, int, int> best{-1, 0, 0};
    for (int second = 1; second < parts; ++second) {
      for (int first = 0; first < second; ++first) {
        const double shared = count_common(keys[first], keys[second]);
        const double either = count_bits(keys[first]) + count_bits(keys[second]) - shared + 1;
        best = std::max(best, {shared / either * (1 + 0.3 * rng.unit()), first, second});
      }
    }
    const auto [score, kept, gone] = best;
    unite(keys[kept], keys[gone]);
    std::ranges::copy(keys[parts - 1], keys[gone].begin());
    std::ranges::replace(part, gone, kept);
    if (gone != parts - 1) std::ranges::replace(part, parts - 1, gone);
    if (is_tried(parts - 1, limits_.ranks())) cuts.push_back(part);
  }
  return cuts;
}

/// Gives each part a rank that is home to many of its rows, starting with `first_rank`.
std::vector<int> HeadLayouts::assign_parts(const std::vector<int>& cut, int first_rank,
                                           double noise, Rng& rng) const {
  const int ranks = limits_.ranks();
  const int parts = std::ranges::max(cut) + 1;
  Table<int> overlap(parts, ranks);
  for (std::size_t row = 0; row < cut.size(); ++row) ++overlap[cut[row]][home_[row]];
  std::vector<std::tuple<double, int, int>> offers;
  for (int part = 0; part < parts; ++part) {
    for (int rank = 0; rank < ranks; ++rank) {
      const double lead = rank == first_rank ? count_of(cut) * 4.0 : 0;
      offers.emplace_back(lead + (overlap[part][rank] + 1) * (1 + noise * rng.unit()), part, rank);
    }
  }
  std::ranges::sort(offers, std::greater());
  std::vector<int> rank_of_part(parts, -1);
  RankSet taken = 0;
  for (const auto& [score, part, rank] : offers) {
    if (rank_of_part[part] >= 0 || (taken & bit(rank)) != 0) continue;
    rank_of_part[part] = rank;
    taken |= bit(rank);
  }
  std::vector<int> site(cut.size());
  std::ranges::transform(cut, site.begin(), [&](int part) { return rank_of_part[part]; });
  return site;
}

HeadLayouts::Stock& HeadLayouts::stock_of(const SharedPattern& pattern) {
  const int ranks = limits_.ranks();
  Stock& stock = stocks_[pattern];
  if (stock.cuts.empty()) {
    const BlockGraph graph(std::array{WeightedPattern{pattern.get()}});
    // Uneven cuts fill the gaps that whole heads leave.
    for (const double share : {0.15, 0.3, 0.42, 0.58, 0.7, 0.85}) {
      stock.cuts.push_back(graph.partition(std::array{share, 1 - share}, 1));
    }
    for (int parts = 1; parts <= ranks; ++parts) {
      if (is_tried(parts, ranks))
        stock.cuts.push_back(graph.partition(std::vector(parts, 1.0 / parts), parts));
    }
  }
  if (!stock.layouts.empty()) return stock;
  // Its own rng, so that a plan does not depend on the masks that were planned before it.
  Rng rng(pattern->work + homes_seen_);
  add(stock, *pattern, home_);
  std::vector<std::vector<int>> cuts = stock.cuts;
  for (int round = 0; round < (ranks <= 16 ? 3 : 1); ++round)
    std::ranges::move(merged_homes(*pattern, rng), std::back_inserter(cuts));
  for (const std::vector<int>& cut : cuts) {
    // Few parts leave most ranks out, so those cuts are tried with every rank.
    const bool is_coarse = std::ranges::max(cut) < 4;
    const int tries = is_coarse ? ranks : std::min(ranks, 4);
    for (int i = 0; i < tries; ++i) {
      add_with_rows_sent_home(stock, *pattern,
                              assign_parts(cut, is_coarse ? i : -1, i == 0 ? 0 : 0.5, rng));
    }
  }
  return stock;
}

void HeadLayouts::choose(std::vector<SearchHead>& heads, double row_price_limit, std::int64_t moves,
                         Rng& rng) {
  double work = 0;
  for (const SearchHead& head : heads) work += static_cast<double>(head.pattern->work);
  const double blocks = count_of(home_);
  Mix mix(limits_, work, blocks * count_of(heads), kSearchLimit);
  std::vector<SearchHead*> open;
  std::vector<const std::vector<Layout>*> stocks;
  std::vector<const Layout*> chosen;
  for (SearchHead& head : heads) {
    if (!head.site.empty()) {
      mix.add(measure(*head.pattern, head.site), 1);
      continue;
    }
    open.push_back(&head);
    stocks.push_back(&stock_of(head.pattern).layouts);
    mix.add(*chosen.emplace_back(stocks.back()->data()), 1);
  }
  const auto exchange = [&](int head, const Layout* layout) {
    mix.add(*chosen[head], -1);
    mix.add(*layout, 1);
    return std::exchange(chosen[head], layout);
  };
  const auto draw = [&](int head) {  // mostly among the cheap ones
    return &(*stocks[head])[rng.below(rng.below(count_of(*stocks[head])) + 1)];
  };

  constexpr int kStages = 30;
  for (int stage = 0; stage < kStages; ++stage) {
    const double done = stage / (kStages - 1.0);
    const double temperature = 0.1 * blocks * std::pow(0.02, done);
    const double row_price = std::lerp(0.3, row_price_limit, done);
    double score = mix.score(row_price);
    for (std::int64_t move = 0; move < moves / kStages; ++move) {
      // Two heads at once can trade ranks without passing through a lopsided state.
      const int first = rng.below(count_of(open));
      const int second = rng.below(2) == 0 ? first : rng.below(count_of(open));
      const Layout* first_before = exchange(first, draw(first));
      const Layout* second_before = exchange(second, draw(second));
      if (const double next = mix.score(row_price); rng.accepts(next - score, temperature)) {
        score = next;
      } else {
        exchange(second, second_before);
        exchange(first, first_before);
      }
    }
  }
  for (std::size_t i = 0; i < open.size(); ++i) open[i]->site = chosen[i]->site;
}

}  // namespace sparsp
