#pragma once

#include "plan/search_problem.hpp"

namespace sparsp {

struct SearchHead {
  SharedPattern pattern;
  std::vector<int> site;
  int copies = 1;  ///< Equal heads that move as one.
};

[[nodiscard]] inline std::vector<SearchHead> without_sites(
    const std::vector<SharedPattern>& patterns) {
  std::vector<SearchHead> heads;
  heads.reserve(patterns.size());
  for (const SharedPattern& pattern : patterns) heads.push_back({pattern});
  return heads;
}

struct Cooling {
  std::int64_t moves = 0;
  double hottest = 0.5;
  double coldest = 0.05;
  double work_limit = kSearchLimit;
  /// The share of moves that change a home rather than a site. At 1, sites stay with their homes.
  double home_moves = 0;
};

/// Improves homes and sites one block at a time. It counts how many rows on each rank need each
/// key, so that a move's effect on the traffic takes a few operations on bit sets.
class Annealer {
 public:
  Annealer(const RankLimits& limits, std::vector<int> home, std::vector<SearchHead> heads);

  void cool(const Cooling& cooling, Rng& rng);

  [[nodiscard]] const std::vector<int>& home() const { return home_; }
  [[nodiscard]] const std::vector<SearchHead>& heads() const { return heads_; }
  /// Traffic, plus a heavy price for whatever exceeds the limits.
  [[nodiscard]] double score(double work_limit) const;

 private:
  struct Demand {
    Table<std::uint16_t> users;   ///< [rank][key]
    Table<std::uint64_t> needed;  ///< [rank]: keys with any user.
    Table<std::uint64_t> by_one;  ///< [rank]: keys with exactly one.
    std::vector<int> rows_on_rank;
  };

  void add_row(int head, int row, int rank, int change);
  void move_row(int head, int row, int to);
  [[nodiscard]] double key_change(int head, int row, int to) const;
  [[nodiscard]] double trip_cost(int home, int site) const;
  [[nodiscard]] double overload(int rank, double load) const;
  [[nodiscard]] double overload_change(int from, int to, double work) const;
  [[nodiscard]] int neighbour_of(int head, int row, Rng& rng) const;
  void flip_home(int block, int from, int to);
  void try_site_move(double temperature, Rng& rng);
  [[nodiscard]] double home_change(int block, int to, bool drags_sites);
  void move_home(int block, int to, bool drags_sites);
  void try_home_move(bool drags_sites, double temperature, Rng& rng);
  void try_home_swap(double temperature, Rng& rng);

  const RankLimits& limits_;
  std::vector<int> home_;
  std::vector<SearchHead> heads_;
  std::vector<Demand> demand_;
  Table<std::uint64_t> held_;
  std::vector<int> blocks_on_rank_;
  std::vector<double> loads_;
  double total_work_ = 0;
  double copies_ = 0;
  double work_limit_ = kWorkLimit;
  double strictness_ = 1;
};

}  // namespace sparsp
