#include "sound_encoder.hpp"

#include <algorithm>

#include "support/require.hpp"

namespace sparsp::ffmpeg {

SoundEncoder::SoundEncoder(const char* encoder, int sample_rate) {
  const AVCodec* codec = avcodec_find_encoder_by_name(encoder);
  require(codec != nullptr, "this FFmpeg has no {} for the sound; try another format", encoder);
  context_.reset(allocated(avcodec_alloc_context3(codec)));
  context_->sample_rate = sample_rate;
  context_->time_base = {1, sample_rate};
  context_->sample_fmt = AV_SAMPLE_FMT_FLTP;
  context_->bit_rate = std::int64_t{8} * sample_rate;
  context_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER | AV_CODEC_FLAG_BITEXACT;
  av_channel_layout_default(&context_->ch_layout, 2);
  require(avcodec_open2(context_.get(), codec, nullptr) >= 0,
          "{} does not take {} samples a second", encoder, sample_rate);
}

void SoundEncoder::encode(const Sound& sound, const std::function<void(AVPacket&)>& receive) {
  const std::string doing = "encode the sound";
  const Packet packet(allocated(av_packet_alloc()));
  const auto send = [&](const AVFrame* frame) {
    check(avcodec_send_frame(context_.get(), frame), doing);
    for (int status = 0;
         !is_drained(status = avcodec_receive_packet(context_.get(), packet.get()));) {
      check(status, doing);
      receive(*packet);
    }
  };
  for (std::int64_t first = 0; first < std::ssize(sound.left); first += context_->frame_size) {
    const Picture frame(allocated(av_frame_alloc()));
    frame->format = context_->sample_fmt;
    frame->ch_layout = context_->ch_layout;
    frame->nb_samples = static_cast<int>(
        std::min<std::int64_t>(context_->frame_size, std::ssize(sound.left) - first));
    frame->pts = first;
    check(av_frame_get_buffer(frame.get(), 0), doing);
    std::copy_n(&sound.left[first], frame->nb_samples, reinterpret_cast<float*>(frame->data[0]));
    std::copy_n(&sound.right[first], frame->nb_samples, reinterpret_cast<float*>(frame->data[1]));
    send(frame.get());
  }
  send(nullptr);
}

}  // namespace sparsp::ffmpeg
