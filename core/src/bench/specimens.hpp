#pragma once

#include "models/architecture.hpp"
#include "sparsp/plan.hpp"
#include "transfer/fabric.hpp"

// Small pieces of work with random weights, whose results any two devices should agree on. Together
// they start every kernel.

namespace sparsp {

/// How far these may be in bf16 or int8 from their results in fp32.
constexpr double kSpecimenPassLimit = 0.012;
constexpr double kSpecimenAttentionLimit = 0.03;

struct SpecimenPass {
  int head_size = 128;
  std::string sparsity;
  Arithmetic arithmetic;
  Strategy strategy = Strategy::automatic;
};

/// On several ranks it runs twice, so that the first mask predicts the second.
[[nodiscard]] std::vector<float> specimen_attention(const Fabric& fabric, const SpecimenPass& pass);
/// For the kernels around attention, of which a transformer's output shows little.
[[nodiscard]] std::vector<float> specimen_pass(const Fabric& fabric, const SpecimenPass& pass);
/// A few frames from Wan's VAE.
[[nodiscard]] std::vector<float> specimen_frames(Device& device, DType type);
/// The kernels that unpack and adapt weights, and the group norms of the other VAEs.
[[nodiscard]] std::vector<float> specimen_loading(Device& device);

}  // namespace sparsp
