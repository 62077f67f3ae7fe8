#include "plan/annealer.hpp"

#include <algorithm>
#include <utility>

#include "plan/routing.hpp"

namespace sparsp {
namespace {

constexpr int kCoolingStages = 40;
// The price of one row too many, in pairs of tiles, at the first stage and at the last. A low one
// lets the search pass through unbalanced states.
constexpr double kFirstStrictness = 0.5;
constexpr double kLastStrictness = 400;

}  // namespace

Annealer::Annealer(const RankLimits& limits, std::vector<int> home, std::vector<SearchHead> heads)
    : limits_(limits),
      home_(std::move(home)),
      heads_(std::move(heads)),
      held_(blocks_by_rank(home_, limits.ranks())),
      blocks_on_rank_(limits.ranks()),
      loads_(limits.ranks()) {
  const int ranks = limits.ranks();
  for (const int rank : home_) ++blocks_on_rank_[rank];
  for (int head = 0; head < count_of(heads_); ++head) {
    const Table<std::uint64_t> no_keys(ranks, held_[0].size());
    demand_.push_back(
        {Table<std::uint16_t>(ranks, home_.size()), no_keys, no_keys, std::vector<int>(ranks)});
    for (int row = 0; row < count_of(home_); ++row) add_row(head, row, heads_[head].site[row], 1);
    total_work_ += static_cast<double>(heads_[head].pattern->work * heads_[head].copies);
    copies_ += heads_[head].copies;
  }
}

void Annealer::add_row(int head, int row, int rank, int change) {
  const HeadPattern& pattern = *heads_[head].pattern;
  Demand& demand = demand_[head];
  const Bits keys = pattern.rows[row];
  std::uint16_t* users = demand.users[rank].data();
  for (std::size_t word = 0; word < keys.size(); ++word, users += 64) {
    std::uint64_t needed = 0;
    std::uint64_t by_one = 0;
    for_each_bit(keys[word], [&](int key) {
      const int count = users[key] = static_cast<std::uint16_t>(users[key] + change);
      needed |= static_cast<std::uint64_t>(count > 0) << key;
      by_one |= static_cast<std::uint64_t>(count == 1) << key;
    });
    demand.needed[rank][word] = (demand.needed[rank][word] & ~keys[word]) | needed;
    demand.by_one[rank][word] = (demand.by_one[rank][word] & ~keys[word]) | by_one;
  }
  demand.rows_on_rank[rank] += change;
  loads_[rank] += change * heads_[head].copies * pattern.row_work[row];
}

void Annealer::move_row(int head, int row, int to) {
  int& site = heads_[head].site[row];
  add_row(head, row, site, -1);
  add_row(head, row, site = to, 1);
}

double Annealer::key_change(int head, int row, int to) const {
  const Demand& demand = demand_[head];
  const int from = heads_[head].site[row];
  const Bits keys = heads_[head].pattern->rows[row];
  int gained = demand.rows_on_rank[to] == 0 ? limits_.text_blocks : 0;
  int shed = demand.rows_on_rank[from] == 1 ? limits_.text_blocks : 0;
  for (std::size_t word = 0; word < keys.size(); ++word) {
    gained += std::popcount(keys[word] & ~(demand.needed[to][word] | held_[to][word]));
    shed += std::popcount(keys[word] & demand.by_one[from][word] & ~held_[from][word]);
  }
  return gained * limits_.link_costs[to] - shed * limits_.link_costs[from];
}

double Annealer::trip_cost(int home, int site) const {
  return home == site ? 0 : (limits_.link_costs[home] + limits_.link_costs[site]) / 2;
}

/// In rows of average length.
double Annealer::overload(int rank, double load) const {
  const double excess = load - work_limit_ * total_work_ * limits_.shares[rank];
  if (excess <= 0) return 0;
  // Convex, so that passing work on to a neighbour that is merely full is a gain already.
  const double rows = excess * copies_ * count_of(home_) / total_work_;
  return rows * (1 + rows / copies_ / 4);
}

double Annealer::overload_change(int from, int to, double work) const {
  return overload(from, loads_[from] - work) - overload(from, loads_[from]) +
         overload(to, loads_[to] + work) - overload(to, loads_[to]);
}

/// One of the row's keys, if a few draws find one. Its rank is the likeliest to suit the row.
int Annealer::neighbour_of(int head, int row, Rng& rng) const {
  int block = 0;
  for (int draw = 0; draw < 6; ++draw) {
    block = rng.below(count_of(home_));
    if (has_bit(heads_[head].pattern->rows[row], block)) break;
  }
  return block;
}

void Annealer::try_site_move(double temperature, Rng& rng) {
  const int head = rng.below(count_of(heads_));
  const int row = rng.below(count_of(home_));
  const std::vector<int>& site = heads_[head].site;
  const int from = site[row];
  const int to = from != home_[row] && rng.below(2) == 0 ? home_[row]
                 : rng.below(8) == 0                     ? rng.below(limits_.ranks())
                                                         : site[neighbour_of(head, row, rng)];
  if (to == from) return;
  const double change =
      key_change(head, row, to) + trip_cost(home_[row], to) - trip_cost(home_[row], from) +
      strictness_ * overload_change(from, to, heads_[head].pattern->row_work[row]);
  if (rng.accepts(change, temperature)) move_row(head, row, to);
}

void Annealer::flip_home(int block, int from, int to) {
  held_[from][block / 64] ^= bit(block);
  held_[to][block / 64] ^= bit(block);
}

double Annealer::home_change(int block, int to, bool drags_sites) {
  const int from = home_[block];
  const int crowding = (blocks_on_rank_[to] >= limits_.most_blocks[to] ? 1 : 0) -
                       (blocks_on_rank_[from] > limits_.most_blocks[from] ? 1 : 0);
  double change = 0;
  double work = 0;
  flip_home(block, from, to);
  for (int head = 0; head < count_of(heads_); ++head) {
    const int site = heads_[head].site[block];
    const auto fetch = [&](int rank) {
      return has_bit(demand_[head].needed[rank], block) ? limits_.link_costs[rank] : 0;
    };
    const bool follows = drags_sites && site == from;
    change += heads_[head].copies * (fetch(from) - fetch(to) +
                                     (follows ? key_change(head, block, to)
                                              : trip_cost(to, site) - trip_cost(from, site)));
    if (follows) work += heads_[head].copies * heads_[head].pattern->row_work[block];
  }
  flip_home(block, from, to);
  return change + strictness_ * (overload_change(from, to, work) + crowding * copies_);
}

void Annealer::move_home(int block, int to, bool drags_sites) {
  const int from = std::exchange(home_[block], to);
  flip_home(block, from, to);
  --blocks_on_rank_[from];
  ++blocks_on_rank_[to];
  for (int head = 0; head < count_of(heads_) && drags_sites; ++head) {
    if (heads_[head].site[block] == from) move_row(head, block, to);
  }
}

void Annealer::try_home_move(bool drags_sites, double temperature, Rng& rng) {
  const int block = rng.below(count_of(home_));
  const int to = rng.below(8) == 0 ? rng.below(limits_.ranks())
                                   : home_[neighbour_of(rng.below(count_of(heads_)), block, rng)];
  if (to != home_[block] && rng.accepts(home_change(block, to, drags_sites), temperature))
    move_home(block, to, drags_sites);
}

/// The only way on when both limits are tight. Sites must be at their homes.
void Annealer::try_home_swap(double temperature, Rng& rng) {
  const int first = rng.below(count_of(home_));
  const int second = neighbour_of(rng.below(count_of(heads_)), first, rng);
  const int from = home_[first];
  if (from == home_[second]) return;
  const double change = home_change(first, home_[second], true);
  move_home(first, home_[second], true);
  move_home(rng.accepts(change + home_change(second, from, true), temperature) ? second : first,
            from, true);
}

void Annealer::cool(const Cooling& cooling, Rng& rng) {
  work_limit_ = cooling.work_limit;
  for (int stage = 0; stage < kCoolingStages; ++stage) {
    const double done = stage / (kCoolingStages - 1.0);
    const double temperature = cooling.hottest * std::pow(cooling.coldest / cooling.hottest, done);
    strictness_ = kFirstStrictness * std::pow(kLastStrictness / kFirstStrictness, done * done);
    for (std::int64_t move = 0; move < cooling.moves / kCoolingStages; ++move) {
      if (rng.unit() >= cooling.home_moves) {
        try_site_move(temperature, rng);
      } else if (cooling.home_moves == 1 && rng.below(16) == 0) {
        try_home_swap(temperature, rng);
      } else {
        try_home_move(cooling.home_moves == 1 || rng.below(2) == 0, temperature, rng);
      }
    }
  }
}

double Annealer::score(double work_limit) const {
  double total = 0;
  for (int head = 0; head < count_of(heads_); ++head) {
    double cost = 0;
    for (int row = 0; row < count_of(home_); ++row)
      cost += trip_cost(home_[row], heads_[head].site[row]);
    for (int rank = 0; rank < limits_.ranks(); ++rank) {
      const Bits needed = demand_[head].needed[rank];
      const int text = demand_[head].rows_on_rank[rank] > 0 ? limits_.text_blocks : 0;
      cost += (count_bits(needed) - count_common(needed, held_[rank]) + text) *
              limits_.link_costs[rank];
    }
    total += cost * heads_[head].copies;
  }
  for (int rank = 0; rank < limits_.ranks(); ++rank) {
    const double excess =
        loads_[rank] / (std::max(total_work_, 1.0) * limits_.shares[rank]) - work_limit;
    const bool is_over = excess > 0 || blocks_on_rank_[rank] > limits_.most_blocks[rank];
    if (is_over) total += copies_ * count_of(home_) * (0.1 + 10 * std::max(excess, 0.0));
  }
  return total;
}

}  // namespace sparsp
