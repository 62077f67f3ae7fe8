#include "models/layers/linear.hpp"

namespace sparsp {

Linear::Linear(WeightLoader& loader, const std::string& name, const Shape& shape, DType input_type,
               DType output_type, const Rearrangement& order)
    : weight(loader.weight(name + ".weight", shape, input_type, order)),
      bias(loader.matrix(name + ".bias", {shape[0]}, output_type, {{}, order.rows})) {}

Matrix Linear::apply_rows(const Context& context, const LinearInput& input, const Matrix& output,
                          std::int64_t first, bool gelu) const {
  if (output.rows == 0) return output;
  const Matrix own_bias = bias.rows > 0 ? bias.column_range(first, output.columns) : Matrix();
  if (weight.values.type == DType::i8) {
    context.device.kernels().launch(kernels::Int8Matmul{
        input.int8, weight.int8_rows(context, first, output.columns), output, own_bias});
  } else {
    context.device.kernels().matmul({.input = input.exact,
                                     .weight = weight.rows(context, first, output.columns),
                                     .output = output,
                                     .bias = own_bias,
                                     .gelu = gelu});
  }
  return output;
}

Embedder::Embedder(WeightLoader& loader, const std::string& name, std::int64_t inputs,
                   std::int64_t outputs, std::optional<std::int64_t> hidden)
    : in(loader, name + ".linear_1", {hidden.value_or(outputs), inputs}, DType::f32, DType::f32),
      out(loader, name + ".linear_2", {outputs, hidden.value_or(outputs)}, DType::f32, DType::f32) {
}

Matrix Embedder::apply(const Context& context, std::span<const float> input, const Matrix& work,
                       const Matrix& output) const {
  const Matrix hidden = work.reshaped(1, in.outputs());
  const Matrix given =
      work.column_range(hidden.columns, std::ssize(input)).reshaped(1, std::ssize(input));
  context.device.write(input, given);
  context.device.kernels().elementwise(
      {kernels::Operation::silu, in.apply(context, given, hidden), {}, hidden});
  return out.apply(context, hidden, output);
}

std::vector<int> channels_last(int channels, int positions, int padded_channels) {
  std::vector<int> places;
  for (int position = 0; position < positions; ++position) {
    for (int channel = 0; channel < std::max(channels, padded_channels); ++channel)
      places.push_back(channel < channels ? channel * positions + position : -1);
  }
  return places;
}

}  // namespace sparsp
