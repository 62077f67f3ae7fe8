#include <limits>
#include <map>

#include "frame_encoder.hpp"
#include "image_comments.hpp"
#include "platform/pending_file.hpp"
#include "sink.hpp"
#include "sound_encoder.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

using ffmpeg::allocated;
using ffmpeg::check;
using ffmpeg::url_of;

void close_output(AVFormatContext** muxer) {
  avio_closep(&(*muxer)->pb);
  avformat_free_context(*muxer);
}

struct Container {
  std::string format;
  std::string usual_codec;
  int most_fps = std::numeric_limits<int>::max();
  const char* sound_encoder = "aac";
};

const Container& container_for(const std::filesystem::path& path) {
  // Matroska counts milliseconds. GIF counts hundredths, and players take a delay of 1 for 10.
  static const std::map<std::string, Container> containers{
      {".mp4", {"mp4", "h264"}},
      {".mov", {"mov", "h264"}},
      {".mkv", {"matroska", "h264", 1000}},
      {".webm", {"webm", "vp9", 1000, "libvorbis"}},
      {".gif", {"gif", "gif", 50, nullptr}}};
  return containers.at(extension_of(path));
}

class ContainerSink final : public Sink {
 public:
  ContainerSink(const std::filesystem::path& path, const VideoSettings& settings)
      : file_(path),
        writing_("write " + path.string()),
        settings_(settings),
        container_(container_for(path)) {
    const auto& [format, usual_codec, most_fps, sound_encoder] = container_;
    require(settings.fps <= most_fps,
            "cannot write {} at {} frames a second; its format takes up to {}, so lower the rate "
            "or use .mp4",
            path.string(), settings.fps, most_fps);
    const std::string url = url_of(file_.temporary_path());
    AVFormatContext* muxer = nullptr;
    check(avformat_alloc_output_context2(&muxer, nullptr, format.c_str(), url.c_str()), writing_);
    muxer_.reset(muxer);
    muxer->flags |= AVFMT_FLAG_BITEXACT;  // no random ids, so that one clip is always one file
    // Only to refuse settings early. NVENC would hold a card's memory until the frames come.
    encoder_name_ = open_encoder(-1)->context().codec->name;
    if (settings.sample_rate > 0 && sound_encoder != nullptr)
      sound_ = std::make_unique<ffmpeg::SoundEncoder>(sound_encoder, settings.sample_rate);
  }

  void use_card(int index) override { card_ = index; }

  void write(std::span<const std::uint8_t> rgb) override {
    start();
    encoder_->encode(rgb);
  }

  bool write_sound(const Sound& sound) override {
    if (!sound_) return false;
    start();
    sound_->encode(sound, [this](AVPacket& packet) { store(packet, sound_->context(), 1); });
    return true;
  }

  std::filesystem::path finish() override {
    start();
    encoder_->flush();
    check(av_write_trailer(muxer_.get()), writing_);
    check(avio_closep(&muxer_->pb), writing_);
    if (encoder() == "gif") append_gif_comment(file_.temporary_path(), settings_.comment);
    return commit(file_, settings_.overwrite);
  }

  [[nodiscard]] std::string encoder() const override { return encoder_name_; }

 private:
  std::unique_ptr<ffmpeg::FrameEncoder> open_encoder(int card) {
    return std::make_unique<ffmpeg::FrameEncoder>(
        settings_.codec.empty() ? container_.usual_codec : settings_.codec, settings_,
        (muxer_->oformat->flags & AVFMT_GLOBALHEADER) != 0,
        [this](AVPacket& packet) { store(packet, encoder_->context(), 0); }, card);
  }

  void start() {
    if (encoder_) return;
    encoder_ = open_encoder(card_);
    encoder_name_ = encoder_->context().codec->name;
    AVFormatContext* muxer = muxer_.get();
    AVStream* stream = allocated(avformat_new_stream(muxer, nullptr));
    check(avcodec_parameters_from_context(stream->codecpar, &encoder_->context()), writing_);
    stream->time_base = encoder_->context().time_base;
    stream->avg_frame_rate = encoder_->context().framerate;
    // Apple's players refuse HEVC under FFmpeg's usual tag.
    if (settings_.codec == "hevc" && container_.format != "matroska")
      stream->codecpar->codec_tag = MKTAG('h', 'v', 'c', '1');
    if (sound_) {
      AVStream* second = allocated(avformat_new_stream(muxer, nullptr));
      check(avcodec_parameters_from_context(second->codecpar, &sound_->context()), writing_);
      second->time_base = sound_->context().time_base;
      muxer->max_interleave_delta = 0;  // the frames wait for their sound, however long
    }
    if (!settings_.comment.empty())
      check(av_dict_set(&muxer->metadata, "comment", settings_.comment.c_str(), 0), writing_);

    check(avio_open(&muxer->pb, url_of(file_.temporary_path()).c_str(), AVIO_FLAG_WRITE), writing_);
    AVDictionary* options = nullptr;
    av_dict_set(&options, "movflags", "+faststart", 0);
    const int status = avformat_write_header(muxer, &options);
    av_dict_free(&options);
    check(status, writing_);
  }

  void store(AVPacket& packet, const AVCodecContext& source, int stream) {
    packet.stream_index = stream;
    av_packet_rescale_ts(&packet, source.time_base, muxer_->streams[stream]->time_base);
    check(av_interleaved_write_frame(muxer_.get(), &packet), writing_);
  }

  PendingFile file_;
  std::string writing_;
  VideoSettings settings_;
  const Container& container_;
  int card_ = 0;
  std::string encoder_name_;
  ffmpeg::Owned<AVFormatContext, close_output> muxer_;
  std::unique_ptr<ffmpeg::FrameEncoder> encoder_;
  std::unique_ptr<ffmpeg::SoundEncoder> sound_;
};

}  // namespace

std::unique_ptr<Sink> open_container(const std::filesystem::path& path,
                                     const VideoSettings& settings) {
  return std::make_unique<ContainerSink>(path, settings);
}

}  // namespace sparsp
