#include "frame_encoder.hpp"
#include "image_comments.hpp"
#include "png_sequence.hpp"
#include "sink.hpp"

namespace sparsp {
namespace {

/// Holds the compressed frames in memory until the end, so that a kill leaves nothing behind.
class PngSink final : public Sink {
 public:
  PngSink(const std::filesystem::path& path, const VideoSettings& settings)
      : sequence_(path),
        settings_(settings),
        encoder_("png", settings, false, [this](AVPacket& packet) { store(packet); }) {
    const PendingFile first(sequence_.path_of(0));
    // The clip's length is not known yet. A file beyond a gap is likely to be left alone.
    int next = 0;
    for (const int frame : sequence_.existing()) {
      if (frame == next++ || std::filesystem::is_directory(sequence_.path_of(frame)))
        std::ignore = PendingFile(sequence_.path_of(frame));
    }
  }

  void write(std::span<const std::uint8_t> rgb) override { encoder_.encode(rgb); }

  std::filesystem::path finish() override {
    encoder_.flush();
    return sequence_.write(frames_, settings_.overwrite);
  }

  [[nodiscard]] std::string encoder() const override { return "png"; }

 private:
  void store(const AVPacket& packet) {
    frames_.push_back(with_png_comment(
        {reinterpret_cast<const char*>(packet.data), static_cast<std::size_t>(packet.size)},
        settings_.comment));
  }

  PngSequence sequence_;
  VideoSettings settings_;
  std::vector<std::string> frames_;
  ffmpeg::FrameEncoder encoder_;
};

}  // namespace

std::unique_ptr<Sink> open_png_frames(const std::filesystem::path& path,
                                      const VideoSettings& settings) {
  return std::make_unique<PngSink>(path, settings);
}

}  // namespace sparsp
