#include <algorithm>
#include <array>
#include <cmath>

#include "filter_graph.hpp"
#include "image_comments.hpp"
#include "platform/mapped_file.hpp"
#include "source.hpp"
#include "support/image_limit.hpp"
#include "support/require.hpp"

extern "C" {
#include <libavutil/display.h>
#include <libavutil/imgutils.h>
}

namespace sparsp {
namespace {

/// The packets of a file's main video stream, or of its sound.
class Demuxer {
 public:
  Demuxer(const std::filesystem::path& path, bool is_png) {
    AVFormatContext* context = nullptr;
    AVDictionary* options = nullptr;
    // Playlists are left out, because they would make us open whatever they name.
    av_dict_set(&options, "format_whitelist", "mov,matroska,gif,png_pipe", 0);
    const int status =
        avformat_open_input(&context, ffmpeg::url_of(path).c_str(),
                            is_png ? av_find_input_format("png_pipe") : nullptr, &options);
    av_dict_free(&options);
    context_.reset(context);
    if (status >= 0 && avformat_find_stream_info(context, nullptr) >= 0)
      index_ = av_find_best_stream(context, AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    require(index_ >= 0, "{} is not a video that SparSP can read", path.string());
  }

  /// False if it has none.
  bool turn_to_sound() {
    return (index_ = av_find_best_stream(context_.get(), AVMEDIA_TYPE_AUDIO, -1, -1, nullptr, 0)) >=
           0;
  }

  [[nodiscard]] const AVStream& stream() const { return *context_->streams[index_]; }

  /// Clockwise, as a phone tags what it films upright.
  [[nodiscard]] int quarter_turns() const {
#if LIBAVFORMAT_VERSION_INT >= AV_VERSION_INT(60, 15, 100)
    const AVPacketSideData* found =
        av_packet_side_data_get(stream().codecpar->coded_side_data,
                                stream().codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    const std::uint8_t* matrix = found != nullptr ? found->data : nullptr;
#else
    const std::uint8_t* matrix =
        av_stream_get_side_data(&stream(), AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
    if (matrix == nullptr) return 0;
    const double degrees = av_display_rotation_get(reinterpret_cast<const std::int32_t*>(matrix));
    return std::isnan(degrees) ? 0 : static_cast<int>(std::lround(4 - degrees / 90) % 4);
  }

  [[nodiscard]] std::string comment() const {
    const AVDictionaryEntry* tag = av_dict_get(context_->metadata, "comment", nullptr, 0);
    return tag == nullptr ? "" : tag->value;
  }

  /// Null after the last.
  [[nodiscard]] ffmpeg::Packet next() {
    for (ffmpeg::Packet packet(ffmpeg::allocated(av_packet_alloc()));
         av_read_frame(context_.get(), packet.get()) >= 0; av_packet_unref(packet.get())) {
      if (packet->stream_index == index_) return packet;
    }
    return nullptr;
  }

 private:
  ffmpeg::Owned<AVFormatContext, avformat_close_input> context_;
  int index_ = -1;
};

VideoFileInfo describe_container(const std::filesystem::path& path, std::string_view bytes,
                                 bool is_png) {
  ffmpeg::silence();
  Demuxer demuxer(path, is_png);
  const AVStream& stream = demuxer.stream();
  const AVRational rate = stream.avg_frame_rate;
  VideoFileInfo info{{stream.codecpar->width, stream.codecpar->height,
                      rate.den > 0 && !is_png ? static_cast<int>(std::lround(av_q2d(rate))) : 0,
                      avcodec_get_name(stream.codecpar->codec_id), demuxer.comment()}};
  if (demuxer.quarter_turns() % 2 == 1) std::swap(info.settings.width, info.settings.height);
  if (is_png) info.settings.comment = read_png_comment(bytes);
  if (info.settings.codec == "gif") info.settings.comment = read_gif_comment(bytes);
  while (const ffmpeg::Packet packet = demuxer.next()) {
    // A clip that was trimmed without encoding keeps frames that are not shown.
    if ((packet->flags & AV_PKT_FLAG_DISCARD) == 0) ++info.frames;
  }
  return info;
}

class ContainerSource final : public Source {
 public:
  ContainerSource(const std::filesystem::path& path, std::string_view bytes, bool is_png)
      : name_(path.string()), is_png_(is_png), info_(describe_container(path, bytes, is_png)) {}

  [[nodiscard]] const VideoFileInfo& info() const override { return info_; }

  [[nodiscard]] std::vector<std::uint8_t> read() override {
    const ffmpeg::Picture frame = decode();
    if (!frame) return {};
    const int width = info_.settings.width;
    const int height = info_.settings.height;
    const AVCodecParameters& stored = *demuxer_->stream().codecpar;
    require(frame->width == stored.width && frame->height == stored.height,
            "{} changes its size at frame {}", name_, next_);
    require(frame->color_trc != AVCOL_TRC_SMPTE2084 && frame->color_trc != AVCOL_TRC_ARIB_STD_B67,
            "{} is an HDR video; export it as SDR", name_);
    frame->pts = next_++;
    if (!filters_) {
      constexpr std::array kTurns{"", ",transpose=clock", ",hflip,vflip", ",transpose=cclock"};
      filters_ = std::make_unique<ffmpeg::FilterGraph>(
          stored.width, stored.height, frame->format, 1,
          fmt::format("scale={},format=rgb24{}", ffmpeg::kExactScaling,
                      kTurns.at(demuxer_->quarter_turns())));
    }
    filters_->push(frame.get());
    const ffmpeg::Picture converted = filters_->pull();
    require_intact(converted != nullptr);
    std::vector<std::uint8_t> rgb(std::size_t{3} * width * height);
    av_image_copy_plane(rgb.data(), 3 * width, converted->data[0], converted->linesize[0],
                        3 * width, height);
    return rgb;
  }

  [[nodiscard]] SoundTrack read_sound() const override {
    Demuxer demuxer(name_, is_png_);
    if (!demuxer.turn_to_sound()) return {};
    const AVCodecParameters* stored = demuxer.stream().codecpar;
    const AVCodec* codec = avcodec_find_decoder(stored->codec_id);
    if (codec == nullptr || stored->format != AV_SAMPLE_FMT_FLTP) return {};
    const Decoder decoder(ffmpeg::allocated(avcodec_alloc_context3(codec)));
    require_intact(avcodec_parameters_to_context(decoder.get(), stored) >= 0);
    decoder->pkt_timebase = demuxer.stream().time_base;
    require_intact(avcodec_open2(decoder.get(), codec, nullptr) >= 0);
    SoundTrack sound{stored->sample_rate};
    while (const ffmpeg::Picture frame = next_of(*decoder, demuxer)) {
      require_intact(frame->format == AV_SAMPLE_FMT_FLTP);
      const int right = std::min(1, frame->ch_layout.nb_channels - 1);
      for (const auto& [side, plane] : {std::pair(&sound.left, 0), {&sound.right, right}})
        std::copy_n(reinterpret_cast<const float*>(frame->data[plane]), frame->nb_samples,
                    std::back_inserter(*side));
    }
    return sound;
  }

 private:
  using Decoder = ffmpeg::Owned<AVCodecContext, avcodec_free_context>;

  void require_intact(bool is_intact) const {
    require(is_intact, "{} is damaged or cut short after {} frames", name_, next_);
  }

  /// Not before the first frame, so that info() needs no decoder and reads the file once.
  void open_decoder() {
    demuxer_ = std::make_unique<Demuxer>(name_, is_png_);
    const AVCodecParameters* parameters = demuxer_->stream().codecpar;
    const AVCodec* codec = avcodec_find_decoder(parameters->codec_id);
    require(codec != nullptr, "{} holds {}, which this FFmpeg cannot decode", name_,
            info_.settings.codec);
    decoder_.reset(ffmpeg::allocated(avcodec_alloc_context3(codec)));
    require_intact(avcodec_parameters_to_context(decoder_.get(), parameters) >= 0);
    decoder_->max_pixels = kMostPixels;
    // Decoders would otherwise paint over what is missing.
    decoder_->err_recognition |= AV_EF_EXPLODE;
    require_intact(avcodec_open2(decoder_.get(), codec, nullptr) >= 0);
  }

  ffmpeg::Picture decode() {
    if (!decoder_) open_decoder();
    return next_of(*decoder_, *demuxer_);
  }

  ffmpeg::Picture next_of(AVCodecContext& decoder, Demuxer& demuxer) const {
    ffmpeg::Picture frame(ffmpeg::allocated(av_frame_alloc()));
    int status = 0;
    while ((status = avcodec_receive_frame(&decoder, frame.get())) == AVERROR(EAGAIN))
      require_intact(avcodec_send_packet(&decoder, demuxer.next().get()) >= 0);
    if (status == AVERROR_EOF) return nullptr;
    require_intact(status >= 0 && frame->decode_error_flags == 0);
    return frame;
  }

  std::string name_;
  bool is_png_;
  VideoFileInfo info_;
  std::unique_ptr<Demuxer> demuxer_;
  Decoder decoder_;
  std::unique_ptr<ffmpeg::FilterGraph> filters_;
  int next_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_container(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.contents();
  return std::make_unique<ContainerSource>(path, bytes, bytes.starts_with("\x89PNG"));
}

}  // namespace sparsp
