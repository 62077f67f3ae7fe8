#pragma once

#include "models/wan/vae_weights.hpp"
#include "pipeline/latents.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// Decodes the latents, and hands over each run of frames while the device works on the next.
void stream_frames(const wan::DecoderWeights& weights, Device& device, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame);

}  // namespace sparsp
