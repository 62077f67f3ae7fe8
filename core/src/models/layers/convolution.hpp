#pragma once

#include "models/layers/linear.hpp"
#include "sparsity/token_order.hpp"

namespace sparsp {

/// Tensor cores take channels in eights.
[[nodiscard]] inline int padded_channels(int channels) { return round_up(channels, 8); }

struct Convolution {
  struct Ends {
    bool pads_inputs = false;
    std::vector<int> outputs;  ///< If set, the stored channel of each output, or -1.
  };

  Convolution() = default;
  /// A kernel of two sizes is applied frame by frame.
  Convolution(WeightLoader& loader, const std::string& name, int inputs, int outputs,
              const Shape& size, const Ends& ends);
  Convolution(WeightLoader& loader, const std::string& name, int inputs, int outputs,
              const Shape& size)
      : Convolution(loader, name, inputs, outputs, size, Ends()) {}

  /// The ends of a decoder's last convolution, which gives three colours.
  [[nodiscard]] static Ends to_colours() {
    return {false, channels_last(3, 1, padded_channels(3))};
  }
  [[nodiscard]] std::int64_t inputs() const { return weight.columns / volume_of(kernel); }

  Axes kernel{};
  Tensor weight, bias;
};

inline Convolution::Convolution(WeightLoader& loader, const std::string& name, int inputs,
                                int outputs, const Shape& size, const Ends& ends)
    : kernel{size.size() == 3 ? static_cast<int>(size[0]) : 1, static_cast<int>(size.back()),
             static_cast<int>(size.back())} {
  Shape shape{outputs, inputs};
  shape.insert(shape.end(), size.begin(), size.end());
  weight = loader.matrix(
      name + ".weight", shape, loader.type(),
      {ends.outputs,
       channels_last(inputs, volume_of(kernel), ends.pads_inputs ? padded_channels(inputs) : 0)});
  bias = loader.matrix(name + ".bias", {outputs}, loader.type(), {{}, ends.outputs});
}

}  // namespace sparsp
