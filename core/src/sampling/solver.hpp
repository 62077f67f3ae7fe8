#pragma once

#include "sampling/latents.hpp"
#include "sampling/noise_schedule.hpp"
#include "sampling/unipc.hpp"

namespace sparsp {

/// Leads from noise to a clean sample, one model prediction a step.
class Solver {
 public:
  /// ComfyUI's samplers start afresh at `switch_step`, since there each expert has its own.
  Solver(const SolverConfig& config, NoiseSchedule schedule, int switch_step, std::uint64_t seed)
      : config_(config), schedule_(std::move(schedule)), switch_step_(switch_step), seed_(seed) {}

  /// Turns noise into the sample at the first step, on the way to `clean`.
  void mix_in(std::span<const float> clean, std::span<float> noise) const;
  /// Turns the start of the sample at `step` into the clean one that `velocity` points to.
  void guess_clean(int step, std::span<const float> velocity, std::span<float> sample) const;
  /// Steps must come in order, from the first or from where the history was taken.
  void advance(int step, std::span<const float> velocity, Latents& latents);

  /// What later steps need of earlier ones: this many samples' worth of values, after the first.
  [[nodiscard]] int history_samples() const;
  [[nodiscard]] const std::vector<float>& history() const { return history_; }
  void set_history(std::vector<float> values) { history_ = std::move(values); }

 private:
  /// The steps that the sampler takes in one go, with `step` among them.
  [[nodiscard]] StepRange range_around(int step) const;
  void advance_on_one_schedule(int step, std::span<const float> velocity, Latents& latents);
  void advance_ddim(int step, std::span<const float> velocity, std::span<float> sample) const;
  void advance_lcm(int step, std::span<const float> velocity, Latents& latents) const;
  void advance_two_step(int step, std::span<const float> velocity, std::span<float> sample);
  void advance_unipc(int step, std::span<const float> velocity, std::span<float> sample);

  SolverConfig config_;
  NoiseSchedule schedule_;
  int switch_step_;
  std::uint64_t seed_;
  std::vector<float> history_;
};

/// Classifier-free guidance: moves `prompted` away from `unprompted`.
void apply_guidance(std::span<float> prompted, std::span<const float> unprompted, double guidance);

}  // namespace sparsp
