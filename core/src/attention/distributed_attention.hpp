#pragma once

#include <map>

#include "attention/mask_maker.hpp"
#include "plan/planner.hpp"
#include "transfer/team.hpp"

namespace sparsp {

struct AttentionSetup {
  AttentionShape shape;
  std::vector<int> block_lengths;
  Topology topology;
  Strategy strategy = Strategy::automatic;
  std::vector<int> home;
  /// Off, a fixed mask gets the quick plan that one made from the data would.
  bool may_search = true;
};

/// Sums over the attention calls so far.
struct AttentionTotals {
  int calls = 0;
  double density = 0;
  int measured_heads = 0;
  double kept_mass = 0;
  double lowest_kept_mass = 1;
  std::uint64_t planned_bytes = 0;

  void add(const AttentionTotals& other) {
    calls += other.calls;
    density += other.density;
    measured_heads += other.measured_heads;
    kept_mass += other.kept_mass;
    lowest_kept_mass = std::min(lowest_kept_mass, other.lowest_kept_mass);
    planned_bytes += other.planned_bytes;
  }
};

/// Self-attention over tokens that are spread over a team. A rank holds its home blocks in rising
/// order, each padded to the block size with rows that must be finite.
class DistributedAttention {
 public:
  DistributedAttention(Team& team, Transport& transport, AttentionSetup setup);

  /// Every rank calls this from its own thread. After it, attend() allocates nothing for fixed
  /// masks or for this rule.
  void reserve(int rank, const MaskRule& rule);
  /// Every rank calls this from its own thread, with the same rule.
  void attend(int rank, const MaskRule& rule, const Projections& projections, const Matrix& output);

  [[nodiscard]] const AttentionSetup& setup() const { return setup_; }
  /// That of the latest call. For the leading rank's thread.
  [[nodiscard]] const std::shared_ptr<const LayerPlan>& latest_plan() const { return latest_plan_; }
  [[nodiscard]] const AttentionTotals& totals() const { return totals_; }

 private:
  using SharedSchedule = std::shared_ptr<const Schedule>;

  struct Rank {
    std::unique_ptr<Executor> executor;
    std::unique_ptr<MaskMaker> mask_maker;
  };

  struct Prepared {
    SharedSchedule schedule;
    std::shared_ptr<const LayerPlan> plan;
    AttentionTotals one_call;
  };

  void attend_adaptively(int rank, const MaskRule& rule, const Projections& projections,
                         const Matrix& output);
  [[nodiscard]] SharedSchedule schedule_for(const FixedMask& rule);
  [[nodiscard]] SharedSchedule schedule_for(MadeMask made);
  [[nodiscard]] Prepared prepare(BlockMask mask, bool may_search);
  [[nodiscard]] Prepared prepare(const Plan& plan,
                                 const std::shared_ptr<const BlockMask>& mask) const;
  SharedSchedule use(const Prepared& prepared);

  Team& team_;
  Transport& transport_;
  AttentionSetup setup_;
  std::vector<Rank> ranks_;
  Plan dense_plan_;
  std::vector<std::size_t> memory_limits_;  ///< [rank]
  // The leading rank alone touches these.
  SitePlanner planner_;
  std::map<std::string, Prepared> cache_;
  std::shared_ptr<const LayerPlan> latest_plan_;
  AttentionTotals totals_;
};

}  // namespace sparsp
