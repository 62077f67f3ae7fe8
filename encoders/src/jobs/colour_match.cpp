#include "colour_match.hpp"

#include <algorithm>
#include <cmath>

namespace sparsp {
namespace {

/// The mean and the deviation.
std::pair<double, double> moments_of(std::span<const std::uint8_t> rgb, std::size_t channel) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = channel; i < rgb.size(); i += 3) {
    sum += rgb[i];
    squares += rgb[i] * rgb[i];
  }
  const double pixels = static_cast<double>(rgb.size()) / 3;
  return {sum / pixels, std::sqrt(std::max(squares / pixels - std::pow(sum / pixels, 2), 0.0))};
}

}  // namespace

ColourMatch::ColourMatch(std::span<const std::uint8_t> from, std::span<const std::uint8_t> to) {
  // A flat frame, as in a fade, says nothing of the contrast of those that follow.
  constexpr double kFlatDeviation = 4;
  for (std::size_t channel = 0; channel < 3; ++channel) {
    const auto [mean, deviation] = moments_of(from, channel);
    const auto [wanted_mean, wanted_deviation] = moments_of(to, channel);
    const double gain =
        std::clamp((wanted_deviation + kFlatDeviation) / (deviation + kFlatDeviation), 0.5, 2.0);
    for (int level = 0; level < 256; ++level)
      levels_[channel][level] = static_cast<std::uint8_t>(
          std::clamp(std::round(wanted_mean + gain * (level - mean)), 0.0, 255.0));
  }
}

std::vector<std::uint8_t> ColourMatch::apply(std::span<const std::uint8_t> rgb) const {
  std::vector<std::uint8_t> matched(rgb.size());
  for (std::size_t i = 0; i < rgb.size(); ++i) matched[i] = levels_[i % 3][rgb[i]];
  return matched;
}

}  // namespace sparsp
