#pragma once

#include "kernels/host_device.hpp"

namespace sparsp::kernels {

/// One bit for each of the channels 8 * octet and on: whether it is negated before a Hadamard
/// rotation. Without that, a row of equal values would gather in one channel.
SPARSP_HOST_DEVICE constexpr unsigned hadamard_signs(unsigned octet) {
  return (octet + 1) * 0x9E3779B1U >> 20U;
}

/// Makes the rotation of a head of 64 or 128 channels orthonormal.
SPARSP_HOST_DEVICE constexpr float hadamard_scale(int head_size) {
  return head_size == 64 ? 0.125F : 0.08838834764831845F;
}

}  // namespace sparsp::kernels
