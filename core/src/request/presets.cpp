#include "request/presets.hpp"

#include "sampling/noise_schedule.hpp"
#include "support/numbers.hpp"

namespace sparsp {

Request defaults_for(const Request& asked, Request defaults, const Architecture& model) {
  if (asked.preset == Preset::distilled && model.distilled) {
    defaults.steps = model.distilled->steps;
    defaults.sampler = model.distilled->sampler;
  } else if (asked.preset == Preset::distilled) {
    defaults.steps = 4;
    defaults.guidance = defaults.guidance_2 = 1;
    defaults.sampler = Sampler::euler_even;
    defaults.shift = 5;
  }
  const bool is_comfyui = asked.preset == Preset::comfyui;
  defaults.convention = asked.convention_in_use();
  if (is_comfyui) {
    defaults.steps = 20;
    defaults.sampler = Sampler::euler;
    defaults.shift = 8;
  }
  if (!asked.sigmas.empty()) {
    defaults.steps = count_of(asked.sigmas) - (asked.sigmas.back() == 0 ? 1 : 0);
  } else if (is_comfyui ||
             is_comfyuis(asked.sampler.value_or(defaults.sampler.value_or(Sampler::euler)))) {
    defaults.scheduler = Scheduler::simple;
  }
  if (asked.video) defaults.strength = 0.8;
  if (asked.video && asked.video->fps > 0) defaults.fps = asked.video->fps;
  defaults.sparsity = asked.speed == Speed::exact  ? "dense"
                      : asked.speed == Speed::fast ? "auto:error=0.15"
                                                   : "auto";
  // That of EasyCache's authors for Wan.
  defaults.step_cache = asked.speed == Speed::fast ? 0.05 : 0;
  return defaults;
}

Precision precision_for(Speed speed, Precision asked) {
  return speed == Speed::exact && asked == Precision::automatic ? Precision::bf16 : asked;
}

}  // namespace sparsp
