#include "models/wan/vae_encoder.hpp"

#include <fmt/core.h>

namespace sparsp::wan {
namespace {

/// Each output is the mean of a run of [channel][frame][row][column]. This is one frame's share.
Convolution averaging(WeightLoader& loader, int inputs, int outputs, int side, int frame,
                      int frames) {
  const std::int64_t places = std::int64_t{side} * side;
  const std::int64_t factor = frames * places;
  Convolution result;
  result.kernel = {1, side, side};
  result.weight = loader.made(outputs, places * inputs, [&](std::span<float> matrix) {
    for (std::int64_t column = 0; column < places * inputs; ++column) {
      const std::int64_t index = column % inputs * factor + frame * places + column / inputs;
      matrix[index * outputs / (factor * inputs) * places * inputs + column] =
          static_cast<float>(outputs) / static_cast<float>(factor * inputs);
    }
  });
  result.bias = loader.made(1, outputs, [](std::span<float>) {});
  return result;
}

}  // namespace

EncoderLevel::EncoderLevel(WeightLoader& loader, const VaeConfig& config, int index) {
  const int inputs = config.encoder_base * (index == 0 ? 1 : config.multiples[index - 1]);
  const int width = config.encoder_base * config.multiples[index];
  const auto name_of = [&](int part) {
    if (!config.is_residual)
      return fmt::format("encoder.down_blocks.{}", index * (config.blocks_per_level + 1) + part);
    return fmt::format(
        "encoder.down_blocks.{}.{}", index,
        part < config.blocks_per_level ? fmt::format("resnets.{}", part) : "downsampler");
  };
  for (int block = 0; block < config.blocks_per_level; ++block)
    blocks.emplace_back(loader, name_of(block), block == 0 ? inputs : width, width);
  if (index + 1 < config.levels()) {
    const std::string name = name_of(config.blocks_per_level);
    in_space.emplace(loader, name + ".resample.1", width, width, Shape{3, 3});
    if (config.halves_time[index])
      in_time.emplace(loader, name + ".time_conv", width, width, Shape{3, 1, 1});
  }
  const int frames = in_time ? 2 : 1;
  for (int frame = 0; config.is_residual && frame < frames; ++frame)
    shortcuts.push_back(averaging(loader, inputs, width, in_space ? 2 : 1, frame, frames));
}

EncoderWeights::EncoderWeights(WeightLoader& loader, const VaeConfig& sizes)
    : config(sizes),
      first(loader, "encoder.conv_in", 3 * sizes.patch * sizes.patch, sizes.encoder_base, {3, 3, 3},
            {.pads_inputs = true}),
      middle(loader, "encoder.mid_block", sizes.encoder_base * sizes.multiples.back()),
      last_norm(
          load_gamma(loader, "encoder.norm_out", sizes.encoder_base * sizes.multiples.back())),
      last(loader, "encoder.conv_out", sizes.encoder_base * sizes.multiples.back(),
           2 * sizes.channels, {3, 3, 3}),
      latent_out(loader, "quant_conv",
                 {std::int64_t{2} * sizes.channels, std::int64_t{2} * sizes.channels, 1, 1, 1}) {
  for (int index = 0; index < sizes.levels(); ++index) levels.emplace_back(loader, sizes, index);
}

VaeEncoder::VaeEncoder(const EncoderWeights& weights, Device& own_device, int columns, int rows,
                       FrameSource source)
    : VaeStream(own_device, weights.first.weight.type),
      weights_(weights),
      columns_(columns),
      rows_(rows),
      source_(std::move(source)) {}

void VaeEncoder::enter() {
  const int patch = weights_.config.patch;
  height = rows_ / patch;
  width = columns_ / patch;
  const Matrix input =
      input_for(weights_.first, frame_size() * (is_first_ ? 1 : weights_.config.stride()[0]));
  device.clear(input.data, input.bytes());
  for (std::int64_t first = 0; first < input.rows; first += frame_size()) {
    const std::vector<float> levels = source_(frames_read_++);
    if (levels.empty()) continue;
    std::vector<float> values(frame_size() * input.columns);
    for (std::int64_t i = 0; i < std::ssize(levels); ++i) {
      const std::int64_t y = i / 3 / columns_;
      const std::int64_t x = i / 3 % columns_;
      const std::int64_t channel = (i % 3 * patch + x % patch) * patch + y % patch;
      values[(y / patch * width + x / patch) * input.columns + channel] = levels[i];
    }
    device.write(values, input.row_range(first, frame_size()));
  }
  convolve_to_current(weights_.first, input.rows);
}

void VaeEncoder::shrink_in_space(const Convolution& convolution) {
  const std::int64_t padded_size = std::int64_t{height + 1} * (width + 1);
  const Matrix padded = device.fit(padded_, type, frames() * padded_size, current.columns);
  for (std::int64_t frame = 0; frame < frames(); ++frame) {
    device.kernels().resample({.input = current.row_range(frame * frame_size(), frame_size()),
                               .width = width,
                               .output = padded.row_range(frame * padded_size, padded_size),
                               .after = 1});
  }
  const Matrix output = spare(current.rows / 4, current.columns);
  device.kernels().convolve({padded, convolution.weight, convolution.bias, output, height + 1,
                             width + 1, convolution.kernel, false, false, 2});
  make_current(output);
  height /= 2;
  width /= 2;
}

// The first frame passes as it is. Each later pair becomes one, together with the frame before it.
void VaeEncoder::shrink_in_time(const Convolution& convolution) {
  const std::int64_t size = frame_size();
  Tensor& before = last_frames_[&convolution];
  if (is_first_) before = device.tensor(type, size, current.columns);
  const Matrix input = device.fit(padded_, type, size + current.rows, current.columns);
  device.copy(input.data, before.data, before.bytes(), Lane::compute);
  device.copy(input.at(size), current.data, current.bytes(), Lane::compute);
  device.copy(before.data, input.at(current.rows), before.bytes(), Lane::compute);
  if (is_first_) return;
  const Matrix output = spare(current.rows / 2, current.columns);
  for (std::int64_t row = 0; row < output.rows; row += size)
    device.kernels().convolve({input.row_range(2 * row, 3 * size), convolution.weight,
                               convolution.bias, output.row_range(row, size), height, width,
                               convolution.kernel});
  make_current(output);
}

// Where time is halved, a frame of zeros comes before the video's first.
void VaeEncoder::add_averages(const EncoderLevel& level, const Matrix& input) {
  const int side = level.shortcuts[0].kernel[1];
  const std::int64_t size = frame_size() * side * side;
  const std::int64_t run = std::ssize(level.shortcuts);
  for (std::int64_t frame = 0; frame < input.rows / size; ++frame) {
    const Convolution& mean = level.shortcuts[is_first_ ? run - 1 : frame % run];
    device.kernels().convolve({input.row_range(frame * size, size), mean.weight, mean.bias,
                               current.row_range(frame / run * frame_size(), frame_size()),
                               side * height, side * width, mean.kernel, true, false, side});
  }
}

std::vector<float> VaeEncoder::encode_next() {
  enter();
  for (const EncoderLevel& level : weights_.levels) {
    const Matrix input = level.shortcuts.empty() ? Matrix() : save(level_input_);
    for (const ResidualBlock& block : level.blocks) apply(block);
    if (const auto& layer = level.in_space) shrink_in_space(*layer);
    if (const auto& layer = level.in_time) shrink_in_time(*layer);
    if (!level.shortcuts.empty()) add_averages(level, input);
  }
  apply(weights_.middle);
  activate(current, weights_.last_norm, input_for(weights_.last, current.rows));
  convolve_to_current(weights_.last, current.rows);
  is_first_ = false;
  // The second half of the channels is the variance, which nothing draws from.
  const VaeConfig& config = weights_.config;
  std::vector<float> cells = device.download(
      weights_.latent_out.apply(device, current, spare(current.rows, config.channels)));
  for (std::size_t i = 0; i < cells.size(); ++i)
    cells[i] =
        (cells[i] - config.mean[i % config.channels]) / config.deviation[i % config.channels];
  return cells;
}

}  // namespace sparsp::wan
