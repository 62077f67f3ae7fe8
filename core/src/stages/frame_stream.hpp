#pragma once

#include "models/architecture.hpp"
#include "sparsp/frame.hpp"

namespace sparsp {

struct DecodingDevice {
  Device* device = nullptr;
  const DecoderWeights* weights = nullptr;
};

/// The more rounds, the less of a device's memory it takes to decode.
struct DecodingRounds {
  int count = 1;  ///< At most the latents' rows of tokens.
  /// Called for each frame of each round, and may throw to stop.
  std::function<void(int round, int frame)> on_part = [](int, int) {};
};

/// Some rows of one frame.
struct Strip {
  Frame part;
  int round = 0;
  int first_row = 0;
  int shared_rows = 0;  ///< Its first ones, which the strip above has too.
};

/// The devices' share of stream_frames(), in `count` rounds.
void decode_strips(std::span<const DecodingDevice> devices, const Latents& latents, int count,
                   const std::function<void(const Strip&)>& on_strip);

/// Decodes a band of the picture on each device if the decoder can, and hands over each run of
/// frames while they work on the next. With several rounds, the video waits on the host for the
/// last. Their strips join without a seam if the decoder takes bands, and are blended otherwise.
void stream_frames(std::span<const DecodingDevice> devices, const Latents& latents,
                   const std::function<void(const Frame&)>& on_frame,
                   const DecodingRounds& rounds = {});

}  // namespace sparsp
