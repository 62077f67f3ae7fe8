#pragma once

#include "sampling/solver_config.hpp"

namespace sparsp {

[[nodiscard]] constexpr bool is_comfyuis(Sampler sampler) { return sampler >= Sampler::uni_pc; }

/// The noise level of each step.
struct NoiseSchedule {
  NoiseSchedule() = default;
  /// `request` is complete. Throws InvalidArgument unless it gives falling levels.
  NoiseSchedule(const SolverConfig& config, const Request& request);

  std::vector<float> sigmas;          ///< And behind them the last step's target. None for DDIM.
  std::vector<float> timesteps;       ///< What the model is told.
  std::vector<double> signal_shares;  ///< DDIM's, of the variance, by training step.
  int first_step = 0;                 ///< A source video stands in for those before.

 private:
  void space_as_diffusers(const SolverConfig& config, int steps);
  void space_for_ddim(const SolverConfig& config, int steps);
};

}  // namespace sparsp
