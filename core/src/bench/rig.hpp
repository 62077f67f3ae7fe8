#pragma once

#include "attention/schedule.hpp"
#include "bench/bench_tools.hpp"

namespace sparsp {

/// Several ranks, and one layer of attention to measure on them.
struct Rig {
  explicit Rig(const BenchSetup& setup);

  [[nodiscard]] Plan plan(Strategy strategy) const;
  [[nodiscard]] std::shared_ptr<const Schedule> schedule(const Plan& plan,
                                                         std::optional<int> chunks = {}) const;
  [[nodiscard]] double bytes(const Plan& plan) const;
  [[nodiscard]] std::unique_ptr<Transport> connect(const Fabric& fabric);
  /// The time of one call of `work` on every rank, when several run back to back as layers do.
  double seconds_of(const std::function<void(int rank)>& work);

  Runtime runtime;
  BenchLayer layer;
  Team team;
  std::unique_ptr<Fabric> nccl;
  std::vector<double> link_rates;  ///< [rank], each way, with all ranks copying at once.
  double link_rate = 0;            ///< Their sum.
};

}  // namespace sparsp
