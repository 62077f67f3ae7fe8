#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Throws unless a small convolution gives the right values.
void require_convolutions(Device& device, DType type);

}  // namespace sparsp
