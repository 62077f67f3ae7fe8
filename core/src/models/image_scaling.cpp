#include "models/image_scaling.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace sparsp {
namespace {

constexpr int kWeightBits = 22;

double filter_at(ScalingFilter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == ScalingFilter::bicubic)
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  const double turn = std::numbers::pi * x;
  return x == 0 ? 1 : x < 3 ? 3 * std::sin(turn) * std::sin(turn / 3) / (turn * turn) : 0;
}

/// Scales the rows to `length`, and returns them as columns, so that two calls scale both ways.
Image scale_and_turn(const Image& image, int length, ScalingFilter filter) {
  Image turned{image.height, length,
               std::vector<std::uint8_t>(std::size_t{3} * image.height * length)};
  const double step = 1.0 * image.width / length;
  const double stretch = std::max(step, 1.0);
  const double reach = (filter == ScalingFilter::bicubic ? 2 : 3) * stretch;
#pragma omp parallel for
  for (std::int64_t to = 0; to < length; ++to) {
    const double centre = (static_cast<double>(to) + 0.5) * step;
    const std::int64_t first = std::max<std::int64_t>(std::lround(centre - reach), 0);
    std::vector<double> weights(std::min<std::int64_t>(std::lround(centre + reach), image.width) -
                                first);
    for (std::size_t i = 0; i < weights.size(); ++i)
      weights[i] = filter_at(filter, (static_cast<double>(first + i) + 0.5 - centre) / stretch);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<std::int64_t> whole(weights.size());
    std::ranges::transform(weights, whole.begin(), [&](double weight) {
      return std::lround(std::ldexp(weight / total, kWeightBits));
    });
    for (std::int64_t byte = 0; byte < std::int64_t{3} * image.height; ++byte) {
      const std::uint8_t* from = &image.rgb[(byte / 3 * image.width + first) * 3 + byte % 3];
      std::int64_t sum = 1 << (kWeightBits - 1);
      for (std::size_t i = 0; i < whole.size(); ++i) sum += whole[i] * from[3 * i];
      turned.rgb[to * 3 * image.height + byte] =
          static_cast<std::uint8_t>(std::clamp<std::int64_t>(sum >> kWeightBits, 0, 255));
    }
  }
  return turned;
}

}  // namespace

Image scale_image(const Image& image, int width, int height, ScalingFilter filter) {
  return scale_and_turn(scale_and_turn(image, width, filter), height, filter);
}

Image crop_to_aspect(const Image& image, int width, int height) {
  const auto side = [](double wanted, int most) {
    return static_cast<int>(std::clamp<double>(std::round(wanted), 1, most));
  };
  return crop_middle(image, side(1.0 * image.height * width / height, image.width),
                     side(1.0 * image.width * height / width, image.height));
}

Image crop_middle(const Image& image, int width, int height) {
  Image part{.width = width, .height = height, .name = image.name};
  const std::int64_t left = (image.width - part.width) / 2;
  const std::int64_t top = (image.height - part.height) / 2;
  for (std::int64_t row = top; row < top + part.height; ++row) {
    const auto first = image.rgb.begin() + 3 * (row * image.width + left);
    part.rgb.insert(part.rgb.end(), first, first + std::int64_t{3} * part.width);
  }
  return part;
}

}  // namespace sparsp
