#pragma once

#include "weights/weight_loader.hpp"

namespace sparsp {

/// A layer with a bias, stored as "NAME.weight" and "NAME.bias".
struct Linear {
  /// `shape` is the weight's. Unless given, both tensors take the type that the model computes in.
  Linear(WeightLoader& loader, const std::string& name, const Shape& shape)
      : Linear(loader, name, shape, loader.type(), loader.type()) {}

  Linear(WeightLoader& loader, const std::string& name, const Shape& shape, DType input_type,
         DType output_type, const WeightLoader::Rearrange& rearrange = {})
      : weight(loader.matrix(name + ".weight", shape, input_type, rearrange)),
        bias(loader.matrix(name + ".bias", {shape[0]}, output_type)),
        scale(loader.scale_of(name + ".weight", shape, input_type)) {}

  /// Returns `output`.
  Matrix apply(Device& device, const Matrix& input, const Matrix& output, bool gelu = false) const {
    device.kernels().matmul({input, weight, output, bias, scale, gelu});
    return output;
  }

  /// Computes only these columns of `output`, and returns them.
  Matrix apply_columns(Device& device, const Matrix& input, const Matrix& output,
                       std::int64_t first, std::int64_t count) const {
    const Matrix part = output.column_range(first, count);
    device.kernels().matmul(
        {input, weight.row_range(first, count), part, bias.column_range(first, count), scale});
    return part;
  }

  Tensor weight;
  Tensor bias;
  float scale;  ///< Of the weight.
};

/// Reorders [outputs, channels, positions] to [outputs, positions, channels].
[[nodiscard]] inline WeightLoader::Rearrange channels_last(std::size_t channels,
                                                           std::size_t positions) {
  return [=](const std::vector<float>& values) {
    std::vector<float> result(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t within = i % (channels * positions);
      result[i - within + within % positions * channels + within / positions] = values[i];
    }
    return result;
  };
}

}  // namespace sparsp
