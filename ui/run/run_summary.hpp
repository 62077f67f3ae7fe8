#pragma once

#include <vector>

#include "sparsp/telemetry.hpp"

namespace sparsp::ui {

struct StepSummary {
  std::vector<Span> spans;
  double begin_seconds = 0;
  double end_seconds = 0;
  int layers_seen = 0;
  int passes_seen = 0;                       ///< An expert may go without guidance.
  std::vector<std::uint64_t> memory;         ///< [rank], or empty until the step has ended.
  std::map<int, std::vector<float>> errors;  ///< The guard's, by layer and then [head].
};

/// What a rank has done so far.
struct RankSummary {
  double computing = 0;    ///< Seconds in which a kernel ran, on either lane.
  double multiplying = 0;  ///< Part of that.
  double busy_until = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::array<bool, 2> takes_pass{};
};

/// Bytes in equal stretches of time, which double in length as the run outgrows them.
class RateHistory {
 public:
  static constexpr int kBins = 256;

  void add(const Span& span);
  /// The mean rate from `begin` to `end`, in bytes a second.
  [[nodiscard]] double rate(double begin, double end) const;

 private:
  double bin_seconds_ = 1e-3;
  std::array<double, kBins> bytes_{};
};

/// A run's telemetry, sorted for the views.
struct RunSummary {
  void add(const Telemetry& events);

  [[nodiscard]] int ranks() const { return static_cast<int>(layout.devices.size()); }
  [[nodiscard]] int blocks() const { return static_cast<int>(layout.home.size()); }
  [[nodiscard]] bool is_text(int block) const {
    return block >= blocks() - layout.shape.text_blocks;
  }
  /// Above 0 in a run that went on from a checkpoint.
  [[nodiscard]] int first_step() const;
  [[nodiscard]] std::uint64_t bytes_moved() const;
  /// What Ulysses and Ring would have moved so far, with the passes split as they were.
  [[nodiscard]] std::array<double, 2> bytes_of_baselines() const;
  /// Those that take the prompt. If guidance is split, the others take the negative one.
  [[nodiscard]] int ranks_of_first_pass() const;
  [[nodiscard]] bool splits_guidance() const { return ranks_of_first_pass() < ranks(); }
  /// Whether skipped blocks are summarised, and not dropped.
  [[nodiscard]] bool summarises() const;
  /// From each step's first kernel to its last.
  [[nodiscard]] double seconds_in_passes() const;

  RunLayout layout;
  std::vector<int> block_of_token;
  std::vector<StepSummary> steps;  ///< Those that have begun.
  std::vector<RankSummary> by_rank;
  std::vector<RateHistory> sent;  ///< [rank]
  std::vector<RateHistory> received;
  double seconds = 0;
};

}  // namespace sparsp::ui
