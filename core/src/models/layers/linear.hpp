#pragma once

#include "weights/weight_loader.hpp"

namespace sparsp {

/// What a linear layer reads: rows of the model's type, or else rows in 8 bits.
struct LinearInput {
  LinearInput(const Matrix& rows) : exact(rows) {}
  LinearInput(const kernels::Int8Rows& rows) : int8(rows) {}

  [[nodiscard]] LinearInput row_range(std::int64_t first, std::int64_t count) const {
    return int8.values != nullptr ? LinearInput(int8.row_range(first, count))
                                  : exact.row_range(first, count);
  }

  Matrix exact;
  kernels::Int8Rows int8;
};

/// Memory for rows in 8 bits, and behind them their scales.
class Int8Buffer {
 public:
  Int8Buffer() = default;
  Int8Buffer(Device& device, std::int64_t rows, std::int64_t columns)
      : value_bytes_(rows * columns),
        memory_(device.allocate(value_bytes_ + rows * sizeof(float))) {}

  [[nodiscard]] std::byte* data() const { return memory_.data(); }

  /// From its start, in any shape that fits.
  [[nodiscard]] kernels::Int8Rows shaped(std::int64_t rows, std::int64_t columns) const {
    return {.values = memory_.as<std::int8_t>(),
            .scales = reinterpret_cast<float*>(data() + value_bytes_),
            .rows = rows,
            .columns = columns,
            .rotation = kernels::rotation_for(columns)};
  }

 private:
  std::size_t value_bytes_ = 0;
  Buffer memory_;
};

/// A layer with a bias, stored as "NAME.weight" and "NAME.bias".
struct Linear {
  /// `shape` is the weight's. Unless given, both tensors take the type that the model computes in.
  Linear(WeightLoader& loader, const std::string& name, const Shape& shape)
      : Linear(loader, name, shape, loader.type(), loader.type()) {}
  Linear(WeightLoader& loader, const std::string& name, const Shape& shape, DType input_type,
         DType output_type, const Rearrangement& order = {});
  /// Without a bias.
  explicit Linear(Weight own) : weight(std::move(own)) {}

  [[nodiscard]] std::int64_t outputs() const { return weight.values.rows; }

  // NOLINTBEGIN(modernize-use-nodiscard): the result only serves to chain layers
  /// Returns `output`. A layer in 8 bits takes no `gelu`.
  Matrix apply(const Context& context, const LinearInput& input, const Matrix& output,
               bool gelu = false) const {
    return apply_rows(context, input, output, 0, gelu);
  }
  /// Computes only the outputs from `first` on, as many as `output` has columns.
  Matrix apply_rows(const Context& context, const LinearInput& input, const Matrix& output,
                    std::int64_t first, bool gelu = false) const;
  // NOLINTEND(modernize-use-nodiscard)

  Weight weight;
  Tensor bias;
};

/// Two layers in fp32 with SiLU between them, stored as "NAME.linear_1" and "NAME.linear_2".
struct Embedder {
  Embedder(WeightLoader& loader, const std::string& name, std::int64_t inputs, std::int64_t outputs,
           std::optional<std::int64_t> hidden = {});

  /// `work` is one row, at least as wide as the inputs and the hidden layer together. Returns
  /// `output`.
  // NOLINTNEXTLINE(modernize-use-nodiscard): as for Linear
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
