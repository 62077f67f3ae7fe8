#pragma once

#include <array>
#include <span>

namespace sparsp {

struct StepRange {
  int first = 0;
  int end = 0;
};

/// Weights of the terms in one UniPC update, from a step to the next.
struct UniPcUpdate {
  double start = 0;
  std::array<double, 3> cleans{};  ///< The clean samples predicted at the start, and before it.
  double arrival = 0;              ///< The one predicted at the end; only a correction has it.
};

struct UniPc {
  [[nodiscard]] UniPcUpdate update(int step, bool is_correction) const;
  /// The signal-to-noise ratio's.
  [[nodiscard]] double log_ratio(int step) const;
  [[nodiscard]] double rounded(double value) const;

  std::span<const float> sigmas;
  StepRange range;
  int order = 2;
  /// Diffusers takes the sample for a blend of signal and noise, and B(h) = e^h - 1. ComfyUI takes
  /// it for the whole signal plus noise, and B(h) = h.
  bool is_comfyuis = false;
};

}  // namespace sparsp
