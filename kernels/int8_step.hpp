#pragma once

#include "kernels/host_device.hpp"

namespace sparsp::kernels {

/// The scale of signed bytes for values up to `largest` in magnitude. A NaN stays one.
SPARSP_HOST_DEVICE constexpr float int8_step(float largest) {
  // Keeps the step of zeros, and the product of two such, above zero.
  constexpr float kLeast = 1e-15F;
  return (largest < kLeast ? kLeast : largest) * (1.0F / 127);
}

}  // namespace sparsp::kernels
