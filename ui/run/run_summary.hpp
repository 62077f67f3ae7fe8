#pragma once

#include <vector>

#include "sparsp/telemetry.hpp"

namespace sparsp::ui {

struct StepSummary {
  std::vector<Span> spans;
  double begin_seconds = 0;
  double end_seconds = 0;
  int layers_seen = 0;
  int passes_seen = 0;                ///< An expert may go without guidance.
  ByteMatrix traffic;                 ///< Empty until the step has a span.
  std::vector<std::uint64_t> memory;  ///< [rank], or empty until the step has ended.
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
  [[nodiscard]] ByteMatrix traffic_up_to(int step) const;
  /// Attention calls, in all passes.
  [[nodiscard]] int calls_up_to(int step) const;

  RunLayout layout;
  std::vector<int> block_of_token;
  std::vector<StepSummary> steps;  ///< Those that have begun.
  std::vector<RateHistory> sent;   ///< [rank]
  std::vector<RateHistory> received;
  double seconds = 0;
};

}  // namespace sparsp::ui
