#include <algorithm>
#include <cmath>

#include "platform/mapped_file.hpp"
#include "source.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

/// Without its newline. The bound spares a search through a large file of another kind.
std::string_view first_line(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 256);
  return start.substr(0, start.find('\n'));
}

/// Where a pixel lies between two of a side's chroma samples.
struct Between {
  Between(std::size_t pixel, unsigned shift, std::size_t samples) {
    const float step = shift == 0 ? 1 : 0.5F;
    const float at = std::max((static_cast<float>(pixel) + 0.5F) * step - 0.5F, 0.0F);
    first = std::min(static_cast<std::size_t>(at), samples - 1);
    second = std::min(first + 1, samples - 1);
    share = at - static_cast<float>(first);
  }

  [[nodiscard]] float mix(float a, float b) const { return a + share * (b - a); }

  std::size_t first, second;
  float share;
};

/// BT.601, as FFmpeg assumes too.
class Y4mSource final : public Source {
 public:
  explicit Y4mSource(const std::filesystem::path& path) : name_(path.string()), file_(path) {
    std::string_view rest = file_.contents();
    const std::string_view header = first_line(rest);
    for (const std::string& field : split(header, ' ')) take(field);
    require(header.starts_with("YUV4MPEG2 ") && width() > 0 && height() > 0,
            "{} is not a Y4M video", name_);
    const std::size_t frame_bytes = width() * height() + 2 * chroma_width() * chroma_height();
    rest.remove_prefix(std::min(header.size() + 1, rest.size()));
    while (rest.starts_with("FRAME") && rest.size() > first_line(rest).size() + frame_bytes) {
      rest.remove_prefix(first_line(rest).size() + 1);
      frames_.push_back(reinterpret_cast<const std::uint8_t*>(rest.data()));
      rest.remove_prefix(frame_bytes);
    }
    is_whole_ = rest.empty();
    info_.frames = static_cast<int>(frames_.size());
  }

  [[nodiscard]] const VideoFileInfo& info() const override { return info_; }

  [[nodiscard]] std::vector<std::uint8_t> read() override {
    if (next_ == frames_.size()) {
      require(is_whole_, "{} is damaged or cut short after {} frames", name_, next_);
      return {};
    }
    const std::uint8_t* lumas = frames_[next_++];
    const std::uint8_t* blues = lumas + width() * height();
    const std::uint8_t* reds = blues + chroma_width() * chroma_height();
    const float black = is_full_range_ ? 0 : 16;
    const float luma_gain = is_full_range_ ? 1 : 255.0F / 219;
    const float chroma_gain = is_full_range_ ? 1 : 255.0F / 224;
    std::vector<std::uint8_t> rgb(3 * width() * height());
    auto out = rgb.begin();
    for (std::size_t y = 0; y < height(); ++y) {
      const Between down(y, shift_y_, chroma_height());
      for (std::size_t x = 0; x < width(); ++x) {
        const Between across(x, shift_x_, chroma_width());
        const auto chroma = [&](const std::uint8_t* plane) {
          const auto in_row = [&](std::size_t row) {
            const std::uint8_t* samples = plane + row * chroma_width();
            return across.mix(samples[across.first], samples[across.second]);
          };
          return (down.mix(in_row(down.first), in_row(down.second)) - 128) * chroma_gain;
        };
        const float luma = (static_cast<float>(*lumas++) - black) * luma_gain;
        const float red = luma + chroma(reds) * 1.402F;
        const float blue = luma + chroma(blues) * 1.772F;
        for (const float value : {red, (luma - 0.299F * red - 0.114F * blue) / 0.587F, blue})
          *out++ = static_cast<std::uint8_t>(std::clamp(value + 0.5F, 0.0F, 255.0F));
      }
    }
    return rgb;
  }

 private:
  void take(const std::string& field) {
    const auto number = [&](std::size_t first, std::size_t end) {
      if (first > field.size()) return 0;
      return std::max(parse_number<int>(field.substr(first, end - first)).value_or(0), 0);
    };
    const std::size_t colon = std::min(field.find(':'), field.size());
    if (field.starts_with('W')) info_.settings.width = number(1, colon);
    if (field.starts_with('H')) info_.settings.height = number(1, colon);
    if (field.starts_with('F')) {
      info_.settings.fps = static_cast<int>(
          std::lround(1.0 * number(1, colon) / std::max(number(colon + 1, field.size()), 1)));
    }
    if (field == "XCOLORRANGE=FULL") is_full_range_ = true;
    if (!field.starts_with('C')) return;
    const bool is_420 =
        field == "C420" || field == "C420jpeg" || field == "C420mpeg2" || field == "C420paldv";
    require(is_420 || field == "C422" || field == "C444",
            "{} has pixels of the kind {:.20}; convert it to yuv420p, yuv422p or yuv444p", name_,
            field.substr(1));
    shift_x_ = field == "C444" ? 0 : 1;
    shift_y_ = is_420 ? 1 : 0;
  }

  [[nodiscard]] std::size_t width() const { return info_.settings.width; }
  [[nodiscard]] std::size_t height() const { return info_.settings.height; }
  [[nodiscard]] std::size_t chroma_width() const { return (width() + shift_x_) >> shift_x_; }
  [[nodiscard]] std::size_t chroma_height() const { return (height() + shift_y_) >> shift_y_; }

  std::string name_;
  MappedFile file_;
  VideoFileInfo info_{{.codec = "rawvideo"}};
  unsigned shift_x_ = 1;
  unsigned shift_y_ = 1;
  bool is_full_range_ = false;
  bool is_whole_ = false;
  std::vector<const std::uint8_t*> frames_;
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Source> read_y4m(const std::filesystem::path& path) {
  return std::make_unique<Y4mSource>(path);
}

}  // namespace sparsp
