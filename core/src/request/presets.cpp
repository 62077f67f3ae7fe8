#include "request/presets.hpp"

namespace sparsp {

Request defaults_for(const Request& asked, Request defaults) {
  if (asked.preset == Preset::distilled) {
    defaults.steps = 4;
    defaults.guidance = defaults.guidance_2 = 1;
    defaults.sampler = Sampler::euler_even;
    defaults.shift = 5;
  }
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
