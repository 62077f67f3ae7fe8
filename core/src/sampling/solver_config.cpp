#include "sampling/solver_config.hpp"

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
  } else if (name == "MiniMaxH3Scheduler") {
    sampler = Sampler::euler;
    has_even_sigmas = true;
    shift = file.get("shift", 12.0);
    require(shift > 0, "{} describes no noise schedule", file.origin());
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
            "FlowMatchEulerDiscreteScheduler, MiniMaxH3Scheduler and CogVideoXDDIMScheduler",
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

}  // namespace sparsp
