#include "sampling/solver.hpp"

#include <cmath>

#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {

SolverConfig::SolverConfig(const Config& file)
    : training_steps(file.size("num_train_timesteps", 1000)) {
  const auto name = file.get<std::string>("_class_name", "");
  for (const char* key :
       {"use_dynamic_shifting", "use_karras_sigmas", "use_exponential_sigmas", "use_beta_sigmas",
        "thresholding", "invert_sigmas", "stochastic_sampling"}) {
    file.expect(key, "false");
  }
  file.expect("shift_terminal", "null");
  if (name == "FlowMatchEulerDiscreteScheduler") {
    sampler = Sampler::euler;
    shift = file.get("shift", 1.0);
  } else if (name == "CogVideoXDDIMScheduler") {
    file.expect("prediction_type", R"("v_prediction")");
    file.expect("beta_schedule", R"("scaled_linear")");
    file.expect("timestep_spacing", R"("trailing")");
    file.expect("rescale_betas_zero_snr", "true");
    file.expect("set_alpha_to_one", "true");
    sampler = Sampler::ddim;
    shift = file.get("snr_shift_scale", 3.0);
    first_beta = file.get("beta_start", first_beta);
    last_beta = file.get("beta_end", last_beta);
    require(training_steps >= 1000 && first_beta > 0 && first_beta <= last_beta && last_beta < 1,
            "{} describes no noise schedule", file.origin());
  } else {
    require(name == "UniPCMultistepScheduler",
            "{} names the scheduler \"{}\"; SparSP has UniPCMultistepScheduler, "
            "FlowMatchEulerDiscreteScheduler and CogVideoXDDIMScheduler",
            file.origin(), name);
    for (const char* key : {"use_flow_sigmas", "predict_x0", "lower_order_final"}) {
      file.expect(key, "true");
    }
    file.expect("prediction_type", R"("flow_prediction")");
    file.expect("solver_type", R"("bh2")");
    file.expect("final_sigmas_type", R"("zero")");
    file.expect("disable_corrector", "[]");
    shift = file.get("flow_shift", 1.0);
    order = file.size("solver_order", 2, 2);
  }
}

Solver::Solver(const SolverConfig& config, int steps) : config_(config) {
  if (config.sampler == Sampler::ddim) {
    schedule_ddim(steps);
    return;
  }
  const auto shifted = [&](double s) { return config.shift * s / (1 + (config.shift - 1) * s); };
  const double smallest = 1.0 / config.training_steps;
  for (int step = 0; step < steps; ++step) {
    if (config.sampler == Sampler::unipc) {
      // At exactly 1 the log signal-to-noise ratio would be -infinity.
      const double sigma = step == 0 ? 1 - 1e-6 : shifted(1 + (smallest - 1) * step / steps);
      sigmas_.push_back(static_cast<float>(sigma));
      timesteps_.push_back(static_cast<float>(std::floor(sigma * config.training_steps)));
    } else {
      // Diffusers shifts the end of the range once on its own, and then again with the rest.
      const bool is_even = config.has_even_sigmas || config.sampler == Sampler::euler_even;
      const double sigma =
          shifted(is_even ? 1 - 1.0 * step / steps
                          : 1 + (shifted(smallest) - 1) * step / std::max(steps - 1, 1));
      sigmas_.push_back(static_cast<float>(sigma));
      timesteps_.push_back(sigmas_.back() * static_cast<float>(config.training_steps));
    }
  }
  sigmas_.push_back(0);
}

// The signal's share is shifted, and then stretched so that none is left at the last step.
void Solver::schedule_ddim(int steps) {
  const int count = config_.training_steps;
  std::vector<double> amplitudes;
  double share = 1;
  for (int i = 0; i < count; ++i) {
    share *= 1 - std::pow(std::lerp(std::sqrt(config_.first_beta), std::sqrt(config_.last_beta),
                                    i / (count - 1.0)),
                          2);
    amplitudes.push_back(std::sqrt(share / (config_.shift + (1 - config_.shift) * share)));
  }
  const double stretch = amplitudes[0] / (amplitudes[0] - amplitudes.back());
  for (const double amplitude : amplitudes)
    signal_shares_.push_back(std::pow((amplitude - amplitudes.back()) * stretch, 2));
  // NumPy's arange() takes its stride from its first two values, which decides some ties.
  const double stride = (count - 1.0 * count / steps) - count;
  for (int step = 0; step < steps; ++step)
    timesteps_.push_back(static_cast<float>(std::nearbyint(count + step * stride) - 1));
}

void Solver::guess_clean(int step, std::span<const float> velocity, std::span<float> sample) const {
  const bool is_ddim = config_.sampler == Sampler::ddim;
  const double share = is_ddim ? signal_shares_[static_cast<int>(timesteps_[step])] : 1;
  const double signal = std::sqrt(share);
  const double noise = is_ddim ? std::sqrt(1 - share) : sigmas_[step];
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = static_cast<float>(signal * sample[i] - noise * velocity[i]);
}

void Solver::advance(int step, std::span<const float> velocity, std::span<float> sample) {
  if (config_.sampler == Sampler::unipc) {
    advance_unipc(step, velocity, sample);
    return;
  }
  if (config_.sampler == Sampler::ddim) {
    // The target need not be the next step's timestep.
    const auto from = static_cast<int>(timesteps_[step]);
    const int to = from - config_.training_steps / count_of(timesteps_);
    const double turn = std::acos(std::sqrt(signal_shares_[from])) -
                        std::acos(std::sqrt(to >= 0 ? signal_shares_[to] : 1));
    const double keep = std::cos(turn);
    const double move = std::sin(turn);
    for (std::size_t i = 0; i < sample.size(); ++i)
      sample[i] = static_cast<float>(keep * sample[i] - move * velocity[i]);
    return;
  }
  const float change = sigmas_[step + 1] - sigmas_[step];
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] += change * velocity[i];
}

// UniPC-bh2 for the way from `step` to the next, with its linear system solved in closed form.
Solver::Update Solver::unipc_update(int step, bool is_correction) const {
  const auto log_ratio = [&](int i) { return std::log((1.0 - sigmas_[i]) / sigmas_[i]); };
  const double h = log_ratio(step + 1) - log_ratio(step);
  const double phi = std::expm1(-h);
  const double gain = -(1.0 - sigmas_[step + 1]) * phi;
  Update update{double{sigmas_[step + 1]} / sigmas_[step]};
  if (config_.order == 1 || step == 0 || step + 1 == count_of(timesteps_)) {
    update.arrival = is_correction ? gain / 2 : 0;
  } else {
    const double ratio = (log_ratio(step - 1) - log_ratio(step)) / h;
    const double first = (phi / -h - 1) / phi;
    const double second = 2 * ((phi / -h - 1) / -h - 0.5) / phi;
    const double weight = is_correction ? (first - second) / (1 - ratio) : 0.5;
    update.previous = gain * weight / ratio;
    update.arrival = is_correction ? gain * (first - weight) : 0;
  }
  update.clean = gain - update.previous - update.arrival;
  return update;
}

void Solver::advance_unipc(int step, std::span<const float> velocity, std::span<float> sample) {
  history_.resize(history_samples() * sample.size());
  float* last_start = history_.data();
  float* last_clean = last_start + sample.size();
  float* earlier_clean = last_clean + sample.size();
  const Update correct = step > 0 ? unipc_update(step - 1, true) : Update();
  const Update predict = unipc_update(step, false);
  const double sigma = sigmas_[step];
#pragma omp parallel for simd if (parallel : sample.size() > 100'000)
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const double clean = sample[i] - sigma * velocity[i];
    const double start = step == 0
                             ? sample[i]
                             : correct.start * last_start[i] + correct.clean * last_clean[i] +
                                   correct.previous * earlier_clean[i] + correct.arrival * clean;
    sample[i] = static_cast<float>(predict.start * start + predict.clean * clean +
                                   predict.previous * last_clean[i]);
    last_start[i] = static_cast<float>(start);
    earlier_clean[i] = last_clean[i];
    last_clean[i] = static_cast<float>(clean);
  }
}

void apply_guidance(std::span<float> prompted, std::span<const float> unprompted, double guidance) {
  const auto scale = static_cast<float>(guidance);
#pragma omp parallel for simd if (parallel : prompted.size() > 100'000)
  for (std::size_t i = 0; i < prompted.size(); ++i) {
    prompted[i] = unprompted[i] + scale * (prompted[i] - unprompted[i]);
  }
}

}  // namespace sparsp
