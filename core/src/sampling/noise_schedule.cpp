#include "sampling/noise_schedule.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sparsp/names.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

constexpr int kLevels = 1000;
/// At exactly 1, UniPC's log signal-to-noise ratio would be -infinity.
constexpr double kAlmostOne = 1 - 1e-6;

double shifted(double sigma, double shift) { return shift * sigma / (1 + (shift - 1) * sigma); }

/// The distribution function of Beta(0.6, 0.6), by its power series.
double beta_share_below(double x) {
  constexpr double kShape = 0.6;
  constexpr int kTerms = 60;
  if (x > 0.5) return 1 - beta_share_below(1 - x);
  double sum = 0;
  double term = std::pow(x, kShape);
  for (int k = 0; k < kTerms; ++k) {
    sum += term / (kShape + k);
    term *= x * (k + 1 - kShape) / (k + 1);
  }
  return sum / std::beta(kShape, kShape);
}

/// From 1 to kLevels.
int level_at(Scheduler scheduler, int step, int steps) {
  if (scheduler == Scheduler::simple)
    return kLevels - static_cast<int>(step * (1.0 * kLevels / steps));
  // The level nearest to that quantile. The median lies between two, and takes the upper one.
  const double share = 1 - 1.0 * step / steps + 1e-12;
  return *std::ranges::partition_point(std::views::iota(1, kLevels), [&](int level) {
    return beta_share_below((level - 0.5) / (kLevels - 1)) < share;
  });
}

/// ComfyUI keeps the number of steps at any strength, and takes the end of a longer schedule.
std::vector<float> comfyui_sigmas(const SolverConfig& config, Scheduler scheduler, int steps,
                                  double strength) {
  const int whole = static_cast<int>(steps / strength);
  const int spaced_for = whole + (config.sampler == Sampler::uni_pc ? 1 : 0);
  std::vector<float> sigmas;
  for (int step = whole - steps; step < whole; ++step) {
    // In fp32 and by way of the timestep, to the last bit, which uni_pc magnifies.
    const float plain =
        static_cast<float>(level_at(scheduler, step, spaced_for)) / kLevels * kLevels / kLevels;
    const auto stretch = static_cast<float>(static_cast<float>(config.shift - 1) * double{plain});
    sigmas.push_back(static_cast<float>(config.shift) * plain / (1 + stretch));
  }
  require(std::ranges::adjacent_find(sigmas) == sigmas.end(),
          "the scheduler {} repeats a noise level over {} steps; take fewer", name_of(scheduler),
          whole);
  return sigmas;
}

}  // namespace

NoiseSchedule::NoiseSchedule(const SolverConfig& config, const Request& request) {
  const int steps = request.steps.value_or(1);
  const double strength = request.strength.value_or(1);
  if (!request.scheduler) first_step = steps - static_cast<int>(steps * strength);
  require(first_step < steps, "a strength of {} leaves none of {} steps; raise either", strength,
          steps);
  if (!request.scheduler && request.sigmas.empty()) {
    config.sampler == Sampler::ddim ? space_for_ddim(config, steps)
                                    : space_as_diffusers(config, steps);
    return;
  }
  require(config.sampler != Sampler::ddim, "ddim takes neither a scheduler nor sigmas");
  require(!request.scheduler || request.sigmas.empty(), "give either a scheduler or sigmas");
  sigmas = request.scheduler ? comfyui_sigmas(config, *request.scheduler, steps, strength)
                             : std::vector<float>(request.sigmas.begin(), request.sigmas.end());
  if (sigmas.back() != 0) sigmas.push_back(0);
  require(are_finite(sigmas) && sigmas[0] <= 1 &&
              std::ranges::adjacent_find(sigmas, std::less_equal()) == sigmas.end(),
          "the sigmas must fall from at most 1 towards 0, as in 1,0.9,0.6,0");
  require(count_of(sigmas) == steps + 1, "the sigmas make {} steps, not {}", sigmas.size() - 1,
          steps);
  for (int step = 0; step < steps; ++step)
    timesteps.push_back(sigmas[step] * static_cast<float>(config.training_steps));
  if (config.sampler == Sampler::unipc) sigmas[0] = std::min<float>(sigmas[0], kAlmostOne);
  if (config.sampler != Sampler::uni_pc) return;
  sigmas[steps] = 1.0F / kLevels;
  require(sigmas[steps - 1] > 2 * sigmas[steps],
          "uni_pc ends at a sigma of 0.001, and cannot come from {}; take fewer steps or a higher "
          "shift",
          sigmas[steps - 1]);
}

void NoiseSchedule::space_as_diffusers(const SolverConfig& config, int steps) {
  const double smallest = 1.0 / config.training_steps;
  for (int step = 0; step < steps; ++step) {
    if (config.sampler == Sampler::unipc) {
      const double sigma =
          step == 0 ? kAlmostOne : shifted(1 + (smallest - 1) * step / steps, config.shift);
      sigmas.push_back(static_cast<float>(sigma));
      timesteps.push_back(static_cast<float>(std::floor(sigma * config.training_steps)));
    } else {
      // Diffusers shifts the end of the range once on its own, and then again with the rest.
      const bool is_even = config.has_even_sigmas || config.sampler == Sampler::euler_even;
      const double plain =
          is_even ? 1 - 1.0 * step / steps
                  : 1 + (shifted(smallest, config.shift) - 1) * step / std::max(steps - 1, 1);
      sigmas.push_back(static_cast<float>(shifted(plain, config.shift)));
      timesteps.push_back(sigmas.back() * static_cast<float>(config.training_steps));
    }
  }
  sigmas.push_back(0);
}

// The signal's share is shifted, and then stretched so that none is left at the last step.
void NoiseSchedule::space_for_ddim(const SolverConfig& config, int steps) {
  const int count = config.training_steps;
  std::vector<double> amplitudes;
  double share = 1;
  for (int i = 0; i < count; ++i) {
    share *= 1 - std::pow(std::lerp(std::sqrt(config.first_beta), std::sqrt(config.last_beta),
                                    i / (count - 1.0)),
                          2);
    amplitudes.push_back(std::sqrt(share / (config.shift + (1 - config.shift) * share)));
  }
  const double stretch = amplitudes[0] / (amplitudes[0] - amplitudes.back());
  for (const double amplitude : amplitudes)
    signal_shares.push_back(std::pow((amplitude - amplitudes.back()) * stretch, 2));
  // NumPy's arange() takes its stride from its first two values, which decides some ties.
  const double stride = (count - 1.0 * count / steps) - count;
  for (int step = 0; step < steps; ++step)
    timesteps.push_back(static_cast<float>(std::nearbyint(count + step * stride) - 1));
}

}  // namespace sparsp
