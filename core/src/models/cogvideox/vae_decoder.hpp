#pragma once

#include "models/layers/grouped_vae.hpp"

namespace sparsp::cogvideox {

[[nodiscard]] std::unique_ptr<DecoderWeights> load_decoder(WeightLoader& loader,
                                                           const GroupedVaeConfig& config);

}  // namespace sparsp::cogvideox
