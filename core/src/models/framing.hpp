#pragma once

#include "sparsp/request.hpp"
#include "support/axes.hpp"

namespace sparsp {

/// How a picture of any size becomes a frame of the video.
class Framing {
 public:
  /// `stride` is in pixels to a token.
  Framing(const Axes& grid, const Axes& stride, Convention convention)
      : grid_(grid),
        width_(grid[2] * stride[2]),
        height_(grid[1] * stride[1]),
        convention_(convention) {}

  /// The picture's middle, if its aspect is too far off. That middle is not cropped again.
  [[nodiscard]] std::optional<Image> crop(const Image& image) const;
  /// [row][column][RGB], in -1..1.
  [[nodiscard]] std::vector<float> pixels(const Image& image) const;
  [[nodiscard]] Image frame(const Image& image) const;

 private:
  [[nodiscard]] std::vector<float> interpolate(const Image& image) const;

  Axes grid_;
  int width_, height_;
  Convention convention_;
};

}  // namespace sparsp
