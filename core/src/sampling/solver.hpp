#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sparsp/request.hpp"
#include "support/config.hpp"

namespace sparsp {

/// What a Diffusers scheduler_config.json says.
struct SolverConfig {
  SolverConfig() = default;
  explicit SolverConfig(const Config& file);

  Sampler sampler = Sampler::unipc;
  double shift = 1;
  int training_steps = 1000;
  int order = 2;                 ///< UniPC's.
  bool has_even_sigmas = false;  ///< Euler's run 1, 1 - 1/N, ..., 1/N before the shift.
  double first_beta = 0.00085;   ///< DDIM's.
  double last_beta = 0.012;
};

/// Leads from noise to a clean sample, one model prediction a step.
class Solver {
 public:
  Solver(const SolverConfig& config, int steps);

  /// What the model is told at `step`.
  [[nodiscard]] float timestep(int step) const { return timesteps_[step]; }
  /// Turns the start of the sample at `step` into the clean one that `velocity` points to.
  void guess_clean(int step, std::span<const float> velocity, std::span<float> sample) const;
  /// Steps must come in order, from 0 or from where the history was taken.
  void advance(int step, std::span<const float> velocity, std::span<float> sample);

  /// What later steps need of earlier ones: this many samples' worth of values, after the first.
  [[nodiscard]] int history_samples() const { return config_.sampler == Sampler::unipc ? 3 : 0; }
  [[nodiscard]] const std::vector<float>& history() const { return history_; }
  void set_history(std::vector<float> values) { history_ = std::move(values); }

 private:
  /// Weights of the terms in one UniPC update.
  struct Update {
    double start = 0;
    double clean = 0;     ///< The clean sample predicted at the start.
    double previous = 0;  ///< The one predicted a step earlier.
    double arrival = 0;   ///< The one predicted at the end; only a correction has it.
  };

  void schedule_ddim(int steps);
  [[nodiscard]] Update unipc_update(int step, bool is_correction) const;
  void advance_unipc(int step, std::span<const float> velocity, std::span<float> sample);

  SolverConfig config_;
  std::vector<float> sigmas_;
  std::vector<float> timesteps_;
  std::vector<double> signal_shares_;  ///< DDIM's, of the variance, by training step.
  std::vector<float> history_;
};

/// Classifier-free guidance: moves `prompted` away from `unprompted`.
void apply_guidance(std::span<float> prompted, std::span<const float> unprompted, double guidance);

}  // namespace sparsp
