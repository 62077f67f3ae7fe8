#include "models/framing.hpp"

#include <algorithm>
#include <cmath>

#include "models/image_scaling.hpp"

namespace sparsp {

std::optional<Image> Framing::crop(const Image& image) const {
  const double stretch = 1.0 * image.width * height_ / image.height / width_;
  if (convention_ == Convention::diffusers) {
    // What the rounding of the sides explains is stretched, as Diffusers does.
    constexpr double kMostStretch = 0.05;
    if (std::abs(std::log(stretch)) <= std::min(0.5 / grid_[1] + 0.5 / grid_[2], kMostStretch))
      return std::nullopt;
    return crop_to_aspect(image, width_, height_);
  }
  // ComfyUI takes as much off one edge as off the other.
  const double spare_columns = image.width - image.width / stretch;
  const double spare_rows = image.height - image.height * stretch;
  if (std::min(std::abs(spare_columns), std::abs(spare_rows)) <= 1) return std::nullopt;
  const auto side = [](int whole, double spare) {
    return std::max(1, whole - 2 * static_cast<int>(std::nearbyint(std::max(spare, 0.0) / 2)));
  };
  return crop_middle(image, side(image.width, spare_columns), side(image.height, spare_rows));
}

std::vector<float> Framing::pixels(const Image& image) const {
  const std::optional<Image> middle = crop(image);
  const Image& shown = middle ? *middle : image;
  std::vector<float> levels;
  if (convention_ == Convention::comfyui) {
    levels = interpolate(shown);
  } else {
    const Image scaled = scale_image(shown, width_, height_, ScalingFilter::lanczos);
    levels.assign(scaled.rgb.begin(), scaled.rgb.end());
  }
  for (float& level : levels) level = level / 127.5F - 1;
  return levels;
}

Image Framing::frame(const Image& image) const {
  Image shown{width_, height_};
  for (const float level : pixels(image))
    shown.rgb.push_back(static_cast<std::uint8_t>(std::lround((level + 1) * 127.5F)));
  return shown;
}

// Bilinear, without antialiasing.
std::vector<float> Framing::interpolate(const Image& image) const {
  struct Taps {
    std::size_t before, after;
    float share;
  };
  const auto taps_at = [](int to, int length, int source) {
    const double at = std::max((to + 0.5) * source / length - 0.5, 0.0);
    const auto before = static_cast<std::size_t>(at);
    return Taps{before, std::min<std::size_t>(before + 1, source - 1),
                static_cast<float>(at - std::floor(at))};
  };
  std::vector<float> levels;
  for (int pixel = 0; pixel < width_ * height_; ++pixel) {
    const Taps y = taps_at(pixel / width_, height_, image.height);
    const Taps x = taps_at(pixel % width_, width_, image.width);
    for (int c = 0; c < 3; ++c) {
      const auto along = [&](std::size_t row) {
        const std::uint8_t* first = &image.rgb[3 * row * image.width + c];
        return std::lerp(static_cast<float>(first[3 * x.before]),
                         static_cast<float>(first[3 * x.after]), x.share);
      };
      levels.push_back(std::lerp(along(y.before), along(y.after), y.share));
    }
  }
  return levels;
}

}  // namespace sparsp
