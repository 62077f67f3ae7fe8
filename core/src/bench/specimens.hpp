#pragma once

#include "models/architecture.hpp"
#include "sparsp/plan.hpp"
#include "transfer/fabric.hpp"

// Small pieces of work with random weights, whose results any two devices should agree on. Together
// they start every kernel.

namespace sparsp {

struct SpecimenPass {
  int head_size = 128;
  std::string sparsity;
  Arithmetic arithmetic;
  Strategy strategy = Strategy::automatic;
};

/// The second of two passes of a transformer, which the first predicts the masks of.
[[nodiscard]] std::vector<float> specimen_pass(const Fabric& fabric, const SpecimenPass& pass);
/// A few frames from Wan's VAE.
[[nodiscard]] std::vector<float> specimen_frames(Device& device, DType type);
/// The kernels that unpack and adapt weights, and the group norms of the other VAEs.
[[nodiscard]] std::vector<float> specimen_loading(Device& device);

}  // namespace sparsp
