#pragma once

#include <functional>

#include "ffmpeg.hpp"
#include "sparsp/frame.hpp"

namespace sparsp::ffmpeg {

/// Stereo samples to packets.
class SoundEncoder {
 public:
  /// `encoder` takes planar floats.
  SoundEncoder(const char* encoder, int sample_rate);

  [[nodiscard]] const AVCodecContext& context() const { return *context_; }
  /// Takes all of the sound.
  void encode(const Sound& sound, const std::function<void(AVPacket&)>& receive);

 private:
  Owned<AVCodecContext, avcodec_free_context> context_;
};

}  // namespace sparsp::ffmpeg
