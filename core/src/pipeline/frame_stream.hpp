#pragma once

#include "models/architecture.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

struct DecodingDevice {
  Device* device = nullptr;
  const DecoderWeights* weights = nullptr;
};

/// Decodes a band of the picture on each device if the decoder can, and hands over each run of
/// frames while they work on the next.
void stream_frames(std::span<const DecodingDevice> devices, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame);

}  // namespace sparsp
