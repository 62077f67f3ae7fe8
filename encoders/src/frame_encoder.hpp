#pragma once

#include <functional>
#include <span>

#include "filter_graph.hpp"
#include "sparsp/video.hpp"

namespace sparsp::ffmpeg {

/// RGB frames to packets, through the colour conversion that the codec needs.
class FrameEncoder {
 public:
  using Receiver = std::function<void(AVPacket&)>;

  /// `codec` is h264, hevc, vp9, gif or png. Takes the first of its encoders that opens, and
  /// without a `card` NVENC only if no other does.
  FrameEncoder(const std::string& codec, const VideoSettings& settings, bool wants_global_header,
               Receiver receiver, int card = -1);

  [[nodiscard]] const AVCodecContext& context() const { return *context_; }
  void encode(std::span<const std::uint8_t> rgb);
  void flush();

 private:
  void pass_on(AVFrame* frame);
  void send(const AVFrame* frame);

  VideoSettings settings_;
  Receiver receiver_;
  Owned<AVCodecContext, avcodec_free_context> context_;
  std::unique_ptr<FilterGraph> filters_;
  std::int64_t frames_ = 0;
};

}  // namespace sparsp::ffmpeg
