#include "models/wan/vae_stream.hpp"

namespace sparsp::wan {

Tensor load_gamma(WeightLoader& loader, const std::string& name, int channels, bool has_time) {
  return loader.matrix(name + ".gamma", has_time ? Shape{channels, 1, 1, 1} : Shape{channels, 1, 1},
                       DType::f32);
}

ResidualBlock::ResidualBlock(WeightLoader& loader, const std::string& name, int inputs, int outputs)
    : first_norm(load_gamma(loader, name + ".norm1", inputs)),
      second_norm(load_gamma(loader, name + ".norm2", outputs)),
      first(loader, name + ".conv1", inputs, outputs, {3, 3, 3}),
      second(loader, name + ".conv2", outputs, outputs, {3, 3, 3}) {
  if (inputs != outputs)
    shortcut.emplace(loader, name + ".conv_shortcut", Shape{outputs, inputs, 1, 1, 1});
}

MiddleBlock::MiddleBlock(WeightLoader& loader, const std::string& name, int width)
    : before(loader, name + ".resnets.0", width, width),
      attention_norm(load_gamma(loader, name + ".attentions.0.norm", width, false)),
      attention_in(loader, name + ".attentions.0.to_qkv", {std::int64_t{3} * width, width, 1, 1}),
      attention_out(loader, name + ".attentions.0.proj", {width, width, 1, 1}),
      after(loader, name + ".resnets.1", width, width) {}

void VaeStream::make_current(const Matrix& in_spare) {
  std::swap(current_memory_, spare_memory_);
  current = in_spare;
}

Matrix VaeStream::save(Buffer& memory) const {
  const Matrix copy = device.fit(memory, type, current.rows, current.columns);
  device.copy(copy.data, current.data, copy.bytes(), Lane::compute);
  return copy;
}

Matrix VaeStream::input_for(const Convolution& convolution, std::int64_t rows) {
  const std::int64_t past = (convolution.kernel[0] - 1) * frame_size();
  return device.fit(staging_, type, past + rows, convolution.inputs()).row_range(past, rows);
}

void VaeStream::convolve(const Convolution& convolution, const Matrix& output, bool accumulate) {
  const std::int64_t past = (convolution.kernel[0] - 1) * frame_size();
  const Matrix input{staging_.data(), type, past + output.rows, convolution.inputs()};
  if (past > 0) {
    Tensor& history = history_[&convolution];
    if (!history) history = device.zeros(type, past, input.columns);
    device.copy(input.data, history.data, history.bytes(), Lane::compute);
    device.copy(history.data, input.at(output.rows), history.bytes(), Lane::compute);
  }
  device.kernels().convolve({input, convolution.weight, convolution.bias, output, height, width,
                             convolution.kernel, accumulate});
}

void VaeStream::convolve_to_current(const Convolution& convolution, std::int64_t rows) {
  const Matrix output = spare(rows, convolution.weight.rows);
  convolve(convolution, output);
  make_current(output);
}

void VaeStream::activate(const Matrix& input, const Tensor& norm, const Matrix& output, bool silu) {
  constexpr float kEpsilon = 1e-24F;  // PyTorch bounds the length itself by 1e-12
  device.kernels().normalize({input, output, norm.floats(), nullptr, kEpsilon, false, silu});
}

void VaeStream::apply(const ResidualBlock& block) {
  activate(current, block.first_norm, input_for(block.first, current.rows));
  const Matrix inner = spare(current.rows, block.first.weight.rows);
  convolve(block.first, inner);
  activate(inner, block.second_norm, input_for(block.second, current.rows));
  if (block.shortcut) make_current(block.shortcut->apply(device, current, inner));
  convolve(block.second, current, true);
}

// The attention has one head, as wide as the features.
void VaeStream::apply(const MiddleBlock& block) {
  apply(block.before);
  const std::int64_t size = current.columns;
  const Matrix normed = device.fit(staging_, type, current.rows, size);
  activate(current, block.attention_norm, normed, false);
  const Matrix parts = block.attention_in.apply(device, normed, spare(current.rows, 3 * size));
  attention_.attend({parts.column_range(0, size), parts.column_range(size, size),
                     parts.column_range(2 * size, size), normed});
  device.kernels().matmul({.input = normed,
                           .weight = block.attention_out.weight.values,
                           .output = current,
                           .bias = block.attention_out.bias,
                           .accumulate = true});
  apply(block.after);
}

}  // namespace sparsp::wan
