#include "image_comments.hpp"
#include "platform/mapped_file.hpp"
#include "png_sequence.hpp"
#include "source.hpp"
#include "sparsp/image.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

class PngSource final : public Source {
 public:
  PngSource(PngSequence sequence, int frames) : sequence_(std::move(sequence)) {
    const Image first = read_image(sequence_.path_of(0));
    const MappedFile file(sequence_.path_of(0));
    info_ = {{first.width, first.height, 0, "png", read_png_comment(file.contents())}, frames};
  }

  [[nodiscard]] const VideoFileInfo& info() const override { return info_; }

  [[nodiscard]] std::vector<std::uint8_t> read() override {
    if (next_ == info_.frames) return {};
    const std::filesystem::path path = sequence_.path_of(next_++);
    Image frame = read_image(path);
    require(frame.width == info_.settings.width && frame.height == info_.settings.height,
            "{} is {}x{}, unlike the frames before it", path.string(), frame.width, frame.height);
    return std::move(frame.rgb);
  }

 private:
  PngSequence sequence_;
  VideoFileInfo info_;
  int next_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_png_frames(const std::filesystem::path& path) {
  PngSequence sequence(path);
  const std::set<int> numbers = sequence.existing();
  int frames = 0;
  while (numbers.contains(frames)) ++frames;
  return frames == 0 ? nullptr : std::make_unique<PngSource>(std::move(sequence), frames);
}

}  // namespace sparsp
