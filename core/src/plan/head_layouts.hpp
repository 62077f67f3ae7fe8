#pragma once

#include <map>

#include "plan/annealer.hpp"

namespace sparsp {

/// The large moves of the search. Moving one row at a time cannot take a head from "at home" to "on
/// two ranks", because traffic only falls once the last row has gone. So each pattern gets a stock
/// of whole layouts, and the heads pick from it.
class HeadLayouts {
 public:
  explicit HeadLayouts(const RankLimits& limits) : limits_(limits) {}

  /// Forgets the layouts for earlier homes.
  void set_homes(std::vector<int> home);
  /// Gives sites to the heads that have none, aiming at little traffic, no link much busier than
  /// the rest, and even work. Each row too many on a rank is priced at up to `row_price_limit`.
  void choose(std::vector<SearchHead>& heads, double row_price_limit, std::int64_t moves, Rng& rng);

 private:
  struct Layout {
    std::vector<int> site;
    std::vector<double> loads;     ///< [rank]
    std::vector<double> received;  ///< [rank]: pairs of tiles, weighted by the link's cost.
    double traffic = 0;
  };

  struct Stock {
    std::vector<std::vector<int>>
        cuts;                     ///< Of the pattern's own graph; they do not depend on homes.
    std::vector<Layout> layouts;  ///< Cheapest first.
  };

  class Mix;

  Stock& stock_of(const SharedPattern& pattern);
  [[nodiscard]] std::vector<std::vector<int>> merged_homes(const HeadPattern& pattern,
                                                           Rng& rng) const;
  [[nodiscard]] std::vector<int> assign_parts(const std::vector<int>& cut, int first_rank,
                                              double noise, Rng& rng) const;
  [[nodiscard]] Table<std::uint64_t> demand_of(const HeadPattern& pattern,
                                               const std::vector<int>& site) const;
  [[nodiscard]] Layout measure(const HeadPattern& pattern, std::vector<int> site) const;
  void add(Stock& stock, const HeadPattern& pattern, std::vector<int> site) const;
  void add_with_rows_sent_home(Stock& stock, const HeadPattern& pattern,
                               std::vector<int> site) const;

  const RankLimits& limits_;
  std::vector<int> home_;
  int homes_seen_ = 0;
  Table<std::uint64_t> held_;
  std::map<SharedPattern, Stock> stocks_;
};

}  // namespace sparsp
