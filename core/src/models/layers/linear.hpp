#pragma once

#include "weights/weight_loader.hpp"

namespace sparsp {

/// A layer with a bias, stored as "NAME.weight" and "NAME.bias".
struct Linear {
  /// `shape` is the weight's. Unless given, both tensors take the type that the model computes in.
  Linear(WeightLoader& loader, const std::string& name, const Shape& shape)
      : Linear(loader, name, shape, loader.type(), loader.type()) {}
  Linear(WeightLoader& loader, const std::string& name, const Shape& shape, DType input_type,
         DType output_type, const Rearrangement& order = {});

  /// Returns `output`.
  Matrix apply(const Context& context, const Matrix& input, const Matrix& output,
               bool gelu = false) const {
    return apply_rows(context, input, output, 0, gelu);
  }
  /// Computes only the outputs from `first` on, as many as `output` has columns.
  Matrix apply_rows(const Context& context, const Matrix& input, const Matrix& output,
                    std::int64_t first, bool gelu = false) const;

  Weight weight;
  Tensor bias;
};

/// Two layers in fp32 with SiLU between them, stored as "NAME.linear_1" and "NAME.linear_2".
struct Embedder {
  Embedder(WeightLoader& loader, const std::string& name, std::int64_t inputs,
           std::int64_t outputs);

  /// `work` is one row, at least as wide as the inputs and outputs together. Returns `output`.
  Matrix apply(const Context& context, std::span<const float> input, const Matrix& work,
               const Matrix& output) const;

  Linear in, out;
};

/// A LayerNorm's vectors, stored as "NAME.weight" and "NAME.bias".
struct NormWeights {
  NormWeights(WeightLoader& loader, const std::string& name, std::int64_t width)
      : weight(loader.vector(name + ".weight", width)),
        bias(loader.vector(name + ".bias", width)) {}

  /// Returns `output`.
  Matrix apply(Device& device, const Matrix& input, const Matrix& output, float epsilon) const {
    device.kernels().normalize({input, output, weight.floats(), bias.floats(), epsilon, true});
    return output;
  }

  Tensor weight, bias;
};

/// Where [positions][padded channels] lie in [channels][positions].
[[nodiscard]] std::vector<int> channels_last(int channels, int positions, int padded_channels = 0);

}  // namespace sparsp
