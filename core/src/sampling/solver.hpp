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
  int order = 2;  ///< UniPC's.
};

/// Follows the flow from noise to a clean sample, one model prediction a step.
class Solver {
 public:
  Solver(const SolverConfig& config, int steps);

  /// What the model is told at `step`.
  [[nodiscard]] float timestep(int step) const { return timesteps_[step]; }
  /// The share of noise in the sample at `step`.
  [[nodiscard]] float sigma(int step) const { return sigmas_[step]; }
  /// Steps must come in order, from 0.
  void advance(int step, std::span<const float> velocity, std::span<float> sample);

 private:
  /// Weights of the terms in one UniPC update.
  struct Update {
    double start = 0;
    double clean = 0;     ///< The clean sample predicted at the start.
    double previous = 0;  ///< The one predicted a step earlier.
    double arrival = 0;   ///< The one predicted at the end; only a correction has it.
  };

  [[nodiscard]] Update unipc_update(int step, bool is_correction) const;
  void advance_unipc(int step, std::span<const float> velocity, std::span<float> sample);

  SolverConfig config_;
  std::vector<float> sigmas_;
  std::vector<float> timesteps_;
  std::vector<float> last_start_;
  std::vector<float> last_clean_;
  std::vector<float> earlier_clean_;
};

/// Classifier-free guidance: moves `prompted` away from `unprompted`.
void apply_guidance(std::span<float> prompted, std::span<const float> unprompted, double guidance);

}  // namespace sparsp
