#include <deque>

#include "frame_encoder.hpp"
#include "image_comments.hpp"
#include "sink.hpp"
#include "support/pending_file.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

std::filesystem::path path_of_frame(const std::filesystem::path& path, std::size_t frame) {
  std::string stem = path.stem();
  for (int digits = 1; digits <= 9; ++digits) {
    const std::string mark = digits == 1 ? "%d" : fmt::format("%0{}d", digits);
    if (const std::size_t at = stem.find(mark); at != std::string::npos) {
      stem.replace(at, mark.size(), fmt::format("{:0{}}", frame, digits));
      return path.parent_path() / (stem + path.extension().string());
    }
  }
  return path.parent_path() / fmt::format("{}_{:04}{}", stem, frame, path.extension().string());
}

class PngSink final : public Sink {
 public:
  PngSink(std::filesystem::path path, const VideoSettings& settings)
      : path_(std::move(path)),
        comment_(settings.comment),
        encoder_("png", settings, false, [this](AVPacket& packet) { store(packet); }) {
    const PendingFile trial(path_of_frame(path_, 0));
  }

  void write(std::span<const std::uint8_t> rgb) override { encoder_.encode(rgb); }

  void finish() override {
    encoder_.flush();
    for (PendingFile& file : files_) file.commit();
  }

  [[nodiscard]] std::string encoder() const override { return "png"; }

 private:
  void store(const AVPacket& packet) {
    PendingFile& file = files_.emplace_back(path_of_frame(path_, files_.size()));
    file.write(with_png_comment(
        {reinterpret_cast<const char*>(packet.data), static_cast<std::size_t>(packet.size)},
        comment_));
    file.close();
  }

  std::filesystem::path path_;
  std::string comment_;
  std::deque<PendingFile> files_;
  ffmpeg::FrameEncoder encoder_;
};

}  // namespace

std::unique_ptr<Sink> open_png_frames(const std::filesystem::path& path,
                                      const VideoSettings& settings) {
  return std::make_unique<PngSink>(path, settings);
}

}  // namespace sparsp
