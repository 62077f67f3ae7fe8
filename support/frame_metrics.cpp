#include "support/frame_metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace sparsp {
namespace {

/// Levels are counted from mid-grey, so that the variances lose few of a float's digits.
constexpr float kMidGrey = 128;

using Window = std::array<float, kSsimWindow>;

Window gaussian_window() {
  constexpr float kSigma = 1.5;
  Window window{};
  int offset = -(kSsimWindow / 2);
  for (float& weight : window) {
    const float z = static_cast<float>(offset++) / kSigma;
    weight = std::exp(-z * z / 2);
  }
  const float sum = std::accumulate(window.begin(), window.end(), 0.0F);
  for (float& weight : window) weight /= sum;
  return window;
}

/// Weighted means of a, b, a * a + b * b and a * b.
using Moments = std::array<float, 4>;

void add_weighted(Moments& sum, float weight, const Moments& term) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * term[i];
}

float similarity(const Moments& moments) {
  constexpr float kC1 = 2.55F * 2.55F;
  constexpr float kC2 = 9 * kC1;
  const auto [a, b, squares, product] = moments;
  const float mean_a = a + kMidGrey;
  const float mean_b = b + kMidGrey;
  return (2 * mean_a * mean_b + kC1) * (2 * (product - a * b) + kC2) /
         ((mean_a * mean_a + mean_b * mean_b + kC1) * (squares - (a * a + b * b) + kC2));
}

}  // namespace

double mean_squared_error(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b) {
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::int64_t difference = a[i] - b[i];
    sum += difference * difference;
  }
  return static_cast<double>(sum) / static_cast<double>(a.size());
}

double psnr_of(double mean_squared_error) {
  return -10 * std::log10(std::max(mean_squared_error / (255 * 255), 1e-10));
}

double ssim(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b, int width) {
  const Window window = gaussian_window();
  const std::size_t row = std::size_t{3} * width;
  const std::size_t across = row - 3 * (window.size() - 1);
  const std::size_t down = a.size() / row - (window.size() - 1);
  std::vector<Moments> terms(row);
  // The last rows, each blurred along itself.
  std::vector<std::vector<Moments>> blurred(window.size(), std::vector<Moments>(across));
  double sum = 0;
  for (std::size_t y = 0; y < a.size() / row; ++y) {
    for (std::size_t x = 0; x < row; ++x) {
      const float p = static_cast<float>(a[y * row + x]) - kMidGrey;
      const float q = static_cast<float>(b[y * row + x]) - kMidGrey;
      terms[x] = {p, q, p * p + q * q, p * q};
    }
    std::ranges::rotate(blurred, blurred.begin() + 1);
    for (std::size_t x = 0; x < across; ++x) {
      Moments along{};
      for (std::size_t i = 0; i < window.size(); ++i)
        add_weighted(along, window[i], terms[x + 3 * i]);
      blurred.back()[x] = along;
    }
    for (std::size_t x = 0; y + 1 >= window.size() && x < across; ++x) {
      Moments moments{};
      for (std::size_t i = 0; i < window.size(); ++i)
        add_weighted(moments, window[i], blurred[i][x]);
      sum += similarity(moments);
    }
  }
  return sum / static_cast<double>(across * down);
}

void VideoScores::add(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b, int width) {
  errors.push_back(mean_squared_error(a, b));
  ssims.push_back(ssim(a, b, width));
}

double VideoScores::mean_psnr() const {
  return psnr_of(std::accumulate(errors.begin(), errors.end(), 0.0) /
                 static_cast<double>(errors.size()));
}

double VideoScores::mean_ssim() const {
  return std::accumulate(ssims.begin(), ssims.end(), 0.0) / static_cast<double>(ssims.size());
}

std::size_t VideoScores::worst_frame() const {
  return std::ranges::max_element(errors) - errors.begin();
}

}  // namespace sparsp
