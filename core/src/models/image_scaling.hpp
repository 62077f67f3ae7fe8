#pragma once

#include "sparsp/request.hpp"

namespace sparsp {

enum class ScalingFilter : std::uint8_t { bicubic, lanczos };

/// Gives the bytes that Pillow does, because the models' pipelines use it.
[[nodiscard]] Image scale_image(const Image& image, int width, int height, ScalingFilter filter);

[[nodiscard]] Image crop_middle(const Image& image, int width, int height);
/// The largest middle part with the aspect of `width` by `height`.
[[nodiscard]] Image crop_to_aspect(const Image& image, int width, int height);

}  // namespace sparsp
