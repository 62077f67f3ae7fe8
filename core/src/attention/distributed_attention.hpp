#pragma once

#include <cmath>
#include <future>
#include <map>

#include "attention/executor.hpp"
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
  /// By masks from the data. Summarised, their rule is a GuardedSelection, and otherwise never.
  Skipped skipped = Skipped::dropped;
  /// Under `auto`, a mask from the data is routed by the one that an earlier pass made in its
  /// place. That takes more memory.
  bool predicts_masks = false;
  bool link_has_time = false;  ///< As in Pipelining.
};

[[nodiscard]] inline Skipped skipped_under(const MaskRule& rule) {
  return std::holds_alternative<GuardedSelection>(rule) ? Skipped::summarised : Skipped::dropped;
}

/// Something that is measured for each head of a call.
struct HeadMeasure {
  int count = 0;
  double sum = 0;
  double least = INFINITY;
  double most = 0;

  void add(const HeadMeasure& other) {
    *this = {count + other.count, sum + other.sum, std::min(least, other.least),
             std::max(most, other.most)};
  }
  void add(std::span<const float> values) {
    for (const float value : values) add({1, value, value, value});
  }
};

/// Sums over the attention calls so far.
struct AttentionTotals {
  int calls = 0;
  double density = 0;
  std::uint64_t planned_bytes = 0;
  double planning_seconds = 0;  ///< Those that hold up a predicted layer.
  HeadMeasure kept_mass;
  HeadMeasure error;

  void add(const AttentionTotals& other) {
    calls += other.calls;
    density += other.density;
    planned_bytes += other.planned_bytes;
    planning_seconds += other.planning_seconds;
    kept_mass.add(other.kept_mass);
    error.add(other.error);
  }
};

/// Self-attention over tokens that are spread over a team. A rank holds its home blocks in rising
/// order, each padded to the block size with rows that must be finite.
class DistributedAttention {
 public:
  DistributedAttention(Team& team, Transport& transport, AttentionSetup setup);

  /// Replaces the plan that attend() would make for this mask. No rank may be at work.
  void plan(const FixedMask& rule, bool searches);

  /// Every rank calls this from its own thread. After it, attend() allocates nothing for fixed
  /// masks or for this rule.
  void reserve(int rank, const MaskRule& rule);
  /// Every rank calls this from its own thread, with the same rule. Part of `work` may be left for
  /// the next call, or for finish_pass().
  void attend(int rank, const MaskRule& rule, const LayerWork& work, const Matrix& output);
  /// Every rank calls this after the last layer. An earlier pass's masks predict a later one's.
  void finish_pass(int rank);

  [[nodiscard]] const AttentionSetup& setup() const { return setup_; }
  /// That of the latest call. For the leading rank's thread.
  [[nodiscard]] const std::shared_ptr<const LayerPlan>& latest_plan() const { return latest_plan_; }
  /// [head], or empty if the guard did not run.
  [[nodiscard]] std::span<const float> latest_errors() const { return latest_errors_; }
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

  [[nodiscard]] bool chooses_sites() const {
    return setup_.strategy == Strategy::automatic && team_.size() > 1;
  }
  void set_memory_limits();
  void attend_without_waiting(int rank, const LayerWork& work, const Matrix& output);
  void attend_with_own_routes(int rank, const LayerWork& work, const Matrix& output);
  [[nodiscard]] MadeMask await_mask(int rank);
  [[nodiscard]] SharedSchedule schedule_for(const FixedMask& rule);
  [[nodiscard]] Prepared prepare(BlockMask mask, bool is_known, bool searches);
  [[nodiscard]] Prepared prepare(const Plan& plan, const std::shared_ptr<const BlockMask>& mask,
                                 bool is_known, const Masking& masking) const;
  [[nodiscard]] bool fits(const Prepared& prepared) const;
  [[nodiscard]] Plan unsplit_plan(const BlockMask& mask, Strategy strategy) const;
  /// Plans the layer by its mask in the pass before, if there was one, on another thread.
  void plan_ahead(int layer);
  SharedSchedule use(const Prepared& prepared);

  Team& team_;
  Transport& transport_;
  AttentionSetup setup_;
  std::vector<Rank> ranks_;
  Prepared dense_;
  std::vector<std::size_t> memory_limits_;  ///< [rank]
  // The leading rank alone touches these.
  SitePlanner planner_;
  int layer_ = 0;
  std::map<int, std::shared_ptr<const BlockMask>> earlier_masks_;  ///< By layer.
  std::map<std::string, Prepared> cache_;
  std::shared_ptr<const LayerPlan> latest_plan_;
  std::vector<float> latest_errors_;
  AttentionTotals totals_;
  std::map<int, std::future<Prepared>> planned_;  ///< By layer. They read what lies above.
};

}  // namespace sparsp
