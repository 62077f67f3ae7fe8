#include "frame_encoder.hpp"

extern "C" {
#include <libavutil/imgutils.h>
}

#include <algorithm>

#include "support/require.hpp"

namespace sparsp::ffmpeg {
namespace {

struct Encoder {
  std::string_view codec;
  const char* name;
  AVPixelFormat pixels;
  const char* options;
};

// In order of preference. NVENC is listed wherever FFmpeg was built with it, even without a card.
// With AVX-512, x264 would otherwise give the same frames different bytes from run to run.
constexpr std::array kEncoders{
    Encoder{"h264", "h264_nvenc", AV_PIX_FMT_YUV420P, "preset=p6 rc=vbr cq=18 b=0 profile=high"},
    Encoder{"h264", "libx264", AV_PIX_FMT_YUV420P,
            "preset=fast crf=17 x264-params=cpu-independent=1"},
    Encoder{"h264", "libopenh264", AV_PIX_FMT_YUV420P, "b=100M"},
    Encoder{"hevc", "hevc_nvenc", AV_PIX_FMT_YUV420P, "preset=p6 rc=vbr cq=20 b=0"},
    Encoder{"hevc", "libx265", AV_PIX_FMT_YUV420P, "preset=fast crf=19 x265-params=log-level=none"},
    Encoder{"vp9", "libvpx-vp9", AV_PIX_FMT_YUV420P, "crf=24 b=0 cpu-used=4 row-mt=1"},
    Encoder{"gif", "gif", AV_PIX_FMT_PAL8, ""},
    Encoder{"png", "png", AV_PIX_FMT_RGB24, "pred=mixed threads=1"},
};

bool needs_card(const Encoder& encoder) {
  return std::string_view(encoder.name).ends_with("_nvenc");
}

std::string filters_for(AVPixelFormat pixels) {
  // One palette for the whole clip does not flicker, though the frames must wait for it.
  if (pixels == AV_PIX_FMT_PAL8) return "split[a][b];[a]palettegen[p];[b][p]paletteuse";
  if (pixels == AV_PIX_FMT_RGB24) return "null";
  return fmt::format("scale=out_color_matrix=bt709:out_range=tv:{},format=yuv420p", kExactScaling);
}

/// Null if the encoder is missing or does not open.
Owned<AVCodecContext, avcodec_free_context> try_to_open(const Encoder& encoder,
                                                        const VideoSettings& settings,
                                                        bool wants_global_header, int card) {
  const AVCodec* codec = avcodec_find_encoder_by_name(encoder.name);
  if (codec == nullptr) return nullptr;
  Owned<AVCodecContext, avcodec_free_context> context(allocated(avcodec_alloc_context3(codec)));
  context->width = settings.width;
  context->height = settings.height;
  context->time_base = {1, settings.fps};
  context->framerate = {settings.fps, 1};
  context->sample_aspect_ratio = {1, 1};
  context->pix_fmt = encoder.pixels;
  context->thread_count = 0;
  if (encoder.pixels == AV_PIX_FMT_YUV420P) {
    context->colorspace = AVCOL_SPC_BT709;
    context->color_primaries = AVCOL_PRI_BT709;
    context->color_trc = AVCOL_TRC_BT709;
    context->color_range = AVCOL_RANGE_MPEG;
  }
  if (wants_global_header) context->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  AVDictionary* options = nullptr;
  av_dict_parse_string(&options, encoder.options, "=", " ", 0);
  if (settings.crf) av_dict_set_int(&options, needs_card(encoder) ? "cq" : "crf", *settings.crf, 0);
  // OpenH264 has no constant rate factor, so it gets a constant quantiser.
  if (std::string_view(encoder.name) == "libopenh264")
    context->qmin = context->qmax = settings.crf.value_or(20);
  if (needs_card(encoder)) av_dict_set_int(&options, "gpu", card, 0);
  const int status = avcodec_open2(context.get(), codec, &options);
  av_dict_free(&options);
  return status < 0 ? nullptr : std::move(context);
}

}  // namespace

FrameEncoder::FrameEncoder(const std::string& codec, const VideoSettings& settings,
                           bool wants_global_header, Receiver receiver, int card)
    : settings_(settings), receiver_(std::move(receiver)) {
  silence();
  require(
      (codec != "h264" && codec != "hevc") || (settings.width % 2 == 0 && settings.height % 2 == 0),
      "{} needs an even width and height, not {}x{}; try another format", codec, settings.width,
      settings.height);
  // libvpx opens with more, and fails at the first frame.
  constexpr int kLongestVp9Side = 16384;
  require(codec != "vp9" || std::max(settings.width, settings.height) <= kLongestVp9Side,
          "vp9 takes sides of up to {} pixels, not {}x{}; try another format", kLongestVp9Side,
          settings.width, settings.height);
  auto encoders = kEncoders;
  if (card < 0) std::ranges::stable_sort(encoders, {}, needs_card);
  for (const Encoder& encoder : encoders) {
    if (!context_ && encoder.codec == codec)
      context_ = try_to_open(encoder, settings, wants_global_header, card);
  }
  require(context_ != nullptr, "this FFmpeg has no {} encoder that takes {}x{}; try another format",
          codec, settings.width, settings.height);
  filters_ = std::make_unique<FilterGraph>(settings.width, settings.height, AV_PIX_FMT_RGB24,
                                           settings.fps, filters_for(context_->pix_fmt));
}

void FrameEncoder::encode(std::span<const std::uint8_t> rgb) {
  const Picture frame(allocated(av_frame_alloc()));
  frame->format = AV_PIX_FMT_RGB24;
  frame->width = settings_.width;
  frame->height = settings_.height;
  frame->pts = frames_++;
  check(av_frame_get_buffer(frame.get(), 0), "allocate a frame");
  const int row_bytes = 3 * frame->width;
  av_image_copy_plane(frame->data[0], frame->linesize[0], rgb.data(), row_bytes, row_bytes,
                      frame->height);
  pass_on(frame.get());
}

void FrameEncoder::flush() {
  pass_on(nullptr);
  send(nullptr);
}

void FrameEncoder::pass_on(AVFrame* frame) {
  filters_->push(frame);
  while (const Picture converted = filters_->pull()) send(converted.get());
}

void FrameEncoder::send(const AVFrame* frame) {
  check(avcodec_send_frame(context_.get(), frame), "encode a frame");
  while (true) {
    const Packet packet(allocated(av_packet_alloc()));
    const int status = avcodec_receive_packet(context_.get(), packet.get());
    if (is_drained(status)) return;
    check(status, "encode a frame");
    packet->duration = 1;  // without it, MP4 loses its last frame
    receiver_(*packet);
  }
}

}  // namespace sparsp::ffmpeg
