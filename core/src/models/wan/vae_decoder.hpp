#pragma once

#include "models/architecture.hpp"
#include "models/wan/vae_config.hpp"

namespace sparsp::wan {

/// It decodes a latent frame at a time. Each level computes only the rows that the band depends on,
/// so bands need nothing from each other, and join without a seam.
[[nodiscard]] std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader,
                                                           const VaeConfig& config);

}  // namespace sparsp::wan
