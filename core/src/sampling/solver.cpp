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
  } else {
    require(name == "UniPCMultistepScheduler",
            "{} names the scheduler \"{}\"; SparSP has UniPCMultistepScheduler and "
            "FlowMatchEulerDiscreteScheduler",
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
      const double sigma = shifted(1 + (shifted(smallest) - 1) * step / std::max(steps - 1, 1));
      sigmas_.push_back(static_cast<float>(sigma));
      timesteps_.push_back(sigmas_.back() * static_cast<float>(config.training_steps));
    }
  }
  sigmas_.push_back(0);
}

void Solver::advance(int step, std::span<const float> velocity, std::span<float> sample) {
  if (config_.sampler == Sampler::unipc) {
    advance_unipc(step, velocity, sample);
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
  for (auto* history : {&last_start_, &last_clean_, &earlier_clean_})
    history->resize(sample.size());
  const Update correct = step > 0 ? unipc_update(step - 1, true) : Update();
  const Update predict = unipc_update(step, false);
  const double sigma = sigmas_[step];
#pragma omp parallel for simd if (parallel : sample.size() > 100'000)
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const double clean = sample[i] - sigma * velocity[i];
    const double start = step == 0
                             ? sample[i]
                             : correct.start * last_start_[i] + correct.clean * last_clean_[i] +
                                   correct.previous * earlier_clean_[i] + correct.arrival * clean;
    sample[i] = static_cast<float>(predict.start * start + predict.clean * clean +
                                   predict.previous * last_clean_[i]);
    last_start_[i] = static_cast<float>(start);
    earlier_clean_[i] = last_clean_[i];
    last_clean_[i] = static_cast<float>(clean);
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
