#pragma once

#include <cmath>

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
  double audio_shift = 3;

  /// The sound's noise level over the picture's, when that is `sigma`.
  [[nodiscard]] double audio_share(double sigma) const {
    return 1 / std::lerp(shift / audio_shift, 1.0, sigma);
  }
};

}  // namespace sparsp
