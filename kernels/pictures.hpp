#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/matrix.hpp"

// What a VAE needs. A picture is a matrix with a row for each pixel and a column for each channel.

namespace sparsp::kernels {

/// A convolution over [frames, height, width], never padded in time. All operands are contiguous.
struct Convolution {
  Matrix input;   ///< [frames * height * width, channels]
  Matrix weight;  ///< [output channels, kernel frames * kernel height * kernel width * channels]
  Matrix bias;    ///< One row.
  Matrix output;
  int height = 0;
  int width = 0;
  std::array<int, 3> kernel{};
  bool accumulate = false;
  bool pads = true;  ///< With half a kernel of zeros on every side.
  int stride = 1;    ///< In space.

  [[nodiscard]] int padding(int axis) const { return pads ? kernel[axis] / 2 : 0; }
  [[nodiscard]] std::array<int, 3> input_size() const {
    return {static_cast<int>(input.rows / height / width), height, width};
  }
  [[nodiscard]] std::array<int, 3> output_size() const {
    return {input_size()[0] - kernel[0] + 1, (height + 2 * padding(1) - kernel[1]) / stride + 1,
            (width + 2 * padding(2) - kernel[2]) / stride + 1};
  }
};

enum class Enlargement : std::uint8_t {
  none,
  repeat,  ///< Each pixel becomes four alike.
  unfold,  ///< Each pixel becomes four, which lay side by side in its channels, row by row.
};

/// Copies one picture, in this order: changes its values, enlarges it, and puts a border around it.
/// All matrices share one type.
struct Resample {
  Matrix input;
  int width = 0;  ///< The input's.
  Matrix output;
  Enlargement enlargement = Enlargement::none;
  int before = 0;              ///< Pixels of border at the top and left...
  int after = 0;               ///< ...and at the bottom and right.
  bool repeats_edges = false;  ///< Otherwise the border is zeros.
  /// If set, each channel's scale, and then each one's shift.
  const float* affine = nullptr;
  /// If set, the same for each pixel of a picture that is 2^`coarseness` times smaller.
  Matrix modulation{};
  int coarseness = 0;
  bool silu = false;

  struct Source {
    int pixel = -1;  ///< -1 for zeros.
    int first_column = 0;
    int modulation_pixel = 0;
  };

  [[nodiscard]] SPARSP_HOST_DEVICE Source source_of(int pixel) const {
    const int doublings = enlargement == Enlargement::none ? 0 : 1;
    const int rows = static_cast<int>(input.rows) / width << doublings;
    const int columns = width << doublings;
    const int y = pixel / (columns + before + after) - before;
    const int x = pixel % (columns + before + after) - before;
    const int row = y < 0 ? 0 : y < rows ? y : rows - 1;
    const int column = x < 0 ? 0 : x < columns ? x : columns - 1;
    if (!repeats_edges && (row != y || column != x)) return {};
    const int corner = enlargement == Enlargement::unfold ? row % 2 * 2 + column % 2 : 0;
    const int coarse = doublings + coarseness;
    return {(row >> doublings) * width + (column >> doublings),
            corner * static_cast<int>(output.columns),
            (row >> coarse) * (width >> coarseness) + (column >> coarse)};
  }
};

/// GroupNorm's statistics over all rows, as the `affine` of a Resample.
struct MeasureGroups {
  static constexpr int kMostParts = 1024;

  Matrix input;
  int groups = 1;
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  float* affine = nullptr;
  double* workspace = nullptr;  ///< 2 * kMostParts values for each channel.

  /// The rows are summed in parts, in an order that is always the same.
  [[nodiscard]] SPARSP_HOST_DEVICE int parts() const {
    const std::int64_t wanted = (input.rows + 63) / 64;
    return wanted < kMostParts ? static_cast<int>(wanted) : kMostParts;
  }

  /// `sum` and `squares` are those of the channel's whole group.
  SPARSP_HOST_DEVICE void finish(std::int64_t channel, double sum, double squares) const {
    const std::int64_t count = input.rows * (input.columns / groups);
    const double mean = sum / static_cast<double>(count);
    const double variance = fmax(squares / static_cast<double>(count) - mean * mean, 0.0);
    const double scale = weight[channel] / sqrt(variance + epsilon);
    affine[channel] = static_cast<float>(scale);
    affine[input.columns + channel] = static_cast<float>(bias[channel] - mean * scale);
  }
};

}  // namespace sparsp::kernels
