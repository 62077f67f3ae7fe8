#include <fmt/core.h>

#include "platform/pending_file.hpp"
#include "sink.hpp"

namespace sparsp {
namespace {

constexpr std::string_view kFrameMark = "FRAME\n";

/// Full-resolution chroma, since this is the format for further processing. It cannot name its
/// colour matrix, and readers assume BT.601.
class Y4mSink final : public Sink {
 public:
  Y4mSink(const std::filesystem::path& path, const VideoSettings& settings)
      : file_(path), overwrite_(settings.overwrite) {
    file_.write(fmt::format("YUV4MPEG2 W{} H{} F{}:1 Ip A1:1 C444 XCOLORRANGE=LIMITED\n",
                            settings.width, settings.height, settings.fps));
  }

  void write(std::span<const std::uint8_t> rgb) override {
    const std::size_t pixels = rgb.size() / 3;
    std::string planes(rgb.size(), '\0');
    const auto level = [](float offset, float span, float value) {
      return static_cast<char>(static_cast<int>(offset + 0.5F + value * (span / 255)));
    };
    for (std::size_t i = 0; i < pixels; ++i) {
      const float red = rgb[3 * i];
      const float green = rgb[3 * i + 1];
      const float blue = rgb[3 * i + 2];
      const float luma = 0.299F * red + 0.587F * green + 0.114F * blue;
      planes[i] = level(16, 219, luma);
      planes[pixels + i] = level(128, 224 / 1.772F, blue - luma);
      planes[2 * pixels + i] = level(128, 224 / 1.402F, red - luma);
    }
    file_.write(kFrameMark);
    file_.write(planes);
  }

  std::filesystem::path finish() override { return commit(file_, overwrite_); }
  [[nodiscard]] std::string encoder() const override { return "y4m"; }

 private:
  PendingFile file_;
  bool overwrite_;
};

}  // namespace

std::unique_ptr<Sink> open_y4m(const std::filesystem::path& path, const VideoSettings& settings) {
  return std::make_unique<Y4mSink>(path, settings);
}

}  // namespace sparsp
