#include "models/wan/vae_decoder.hpp"

#include <cmath>

#include "support/numbers.hpp"

namespace sparsp::wan {
namespace {

constexpr std::int64_t kQueriesAtOnce = 2048;

std::int64_t inputs_of(const Convolution& convolution) {
  return convolution.weight.columns / volume_of(convolution.kernel);
}

}  // namespace

VaeDecoder::VaeDecoder(const DecoderWeights& weights, Device& device, int rows, int columns,
                       Band band)
    : weights_(weights),
      device_(device),
      type_(weights.first.weight.type),
      rows_(rows),
      columns_(columns),
      bands_(weights.levels.size(), band),
      latents_(device) {
  // Each convolution reaches one row further, and the last level has one more at its end.
  for (int level = count_of(bands_) - 1; level > 0; --level) {
    const int reach = 2 * weights.config.blocks_per_level + (level + 1 == count_of(bands_) ? 2 : 1);
    bands_[level - 1] = {std::max(bands_[level].first - reach, 0) / 2,
                         ceil_div(std::min(bands_[level].end + reach, rows << level), 2)};
  }
  const std::int64_t pixels = std::int64_t{rows} * columns;
  logits_ = device.tensor(DType::f32, std::min(pixels, kQueriesAtOnce), pixels);
  attention_weights_ = device.tensor(type_, logits_.rows, pixels);
}

/// What the buffer held is lost. From the third latent frame on, nothing has to grow.
Matrix VaeDecoder::borrow(Buffer& buffer, std::int64_t rows, std::int64_t columns) {
  Matrix matrix{nullptr, type_, rows, columns};
  if (buffer.size() < matrix.bytes()) {
    device_.synchronize();
    buffer = {};
    buffer = device_.allocate(matrix.bytes());
  }
  matrix.data = buffer.data();
  return matrix;
}

Matrix VaeDecoder::spare(std::int64_t rows, std::int64_t columns) {
  return borrow(spare_memory_, rows, columns);
}

Matrix VaeDecoder::band_of(std::int64_t frame, Band band) const {
  return current_.row_range((frame * height_ + band.first - top_) * width_,
                            std::int64_t{band.end - band.first} * width_);
}

void VaeDecoder::make_current(const Matrix& in_spare) {
  std::swap(current_memory_, spare_memory_);
  current_ = in_spare;
}

/// Where a convolution's new frames go: behind room for the frames that it remembers.
Matrix VaeDecoder::input_for(const Convolution& convolution, std::int64_t rows) {
  const std::int64_t past = (convolution.kernel[0] - 1) * frame_size();
  return borrow(staging_, past + rows, inputs_of(convolution)).row_range(past, rows);
}

void VaeDecoder::convolve(const Convolution& convolution, const Matrix& output, bool accumulate) {
  const std::int64_t past = (convolution.kernel[0] - 1) * frame_size();
  const Matrix input{staging_.data(), type_, past + output.rows, inputs_of(convolution)};
  if (past > 0) {
    Tensor& history = history_[&convolution];
    if (!history) history = device_.zeros(type_, past, input.columns);
    device_.copy(input.data, history.data, history.bytes(), Lane::compute);
    device_.copy(history.data, input.at(output.rows), history.bytes(), Lane::compute);
  }
  device_.kernels().convolve({input, convolution.weight, convolution.bias, output, height_, width_,
                              convolution.kernel, accumulate});
}

Matrix VaeDecoder::convolve_to_spare(const Convolution& convolution, std::int64_t rows) {
  const Matrix output = spare(rows, convolution.weight.rows);
  convolve(convolution, output);
  return output;
}

void VaeDecoder::activate(const Matrix& input, const Tensor& norm, const Matrix& output,
                          bool silu) {
  constexpr float kEpsilon = 1e-24F;  // PyTorch bounds the length itself by 1e-12
  device_.kernels().normalize({input, output, norm.floats(), nullptr, kEpsilon, false, silu});
}

void VaeDecoder::apply(const ResidualBlock& block) {
  activate(current_, block.first_norm, input_for(block.first, current_.rows));
  const Matrix inner = convolve_to_spare(block.first, current_.rows);
  activate(inner, block.second_norm, input_for(block.second, current_.rows));
  if (block.shortcut) make_current(block.shortcut->apply(device_, current_, inner));
  convolve(block.second, current_, true);
}

/// One head as wide as the features, over the pixels of the one frame at this depth.
void VaeDecoder::attend() {
  kernels::Kernels& ops = device_.kernels();
  const std::int64_t width = current_.columns;
  const Matrix normed = borrow(staging_, current_.rows, width);
  activate(current_, weights_.attention_norm, normed, false);
  const Matrix parts =
      weights_.attention_in.apply(device_, normed, spare(current_.rows, 3 * width));
  for (std::int64_t first = 0; first < current_.rows; first += logits_.rows) {
    const std::int64_t count = std::min(logits_.rows, current_.rows - first);
    const Matrix logits = logits_.row_range(0, count);
    const Matrix weights = attention_weights_.row_range(0, count);
    ops.matmul({.input = parts.row_range(first, count).column_range(0, width),
                .weight = parts.column_range(width, width),
                .output = logits,
                .scale = 1 / std::sqrt(static_cast<float>(width))});
    ops.softmax({logits, weights});
    ops.matmul({.input = weights,
                .weight = parts.column_range(2 * width, width),
                .output = normed.row_range(first, count),
                .weight_is_transposed = true});
  }
  ops.matmul({.input = normed,
              .weight = weights_.attention_out.weight,
              .output = current_,
              .bias = weights_.attention_out.bias,
              .accumulate = true});
}

void VaeDecoder::enlarge(const DecoderLevel& level, Band kept) {
  if (!level.in_space) return;
  const std::int64_t channels = current_.columns;
  // The first frame is not doubled, and is no part of this convolution's history either.
  if (level.in_time && !is_first_frame_) {
    device_.copy(input_for(*level.in_time, current_.rows).data, current_.data, current_.bytes(),
                 Lane::compute);
    make_current(convolve_to_spare(*level.in_time, current_.rows));
  }
  // Doubling left each pair of frames side by side in the channels.
  const std::int64_t abreast = current_.columns / channels;
  const std::int64_t frames = abreast * current_.rows / frame_size();
  const std::int64_t pixels = std::int64_t{kept.end - kept.first} * width_;
  const Matrix large = input_for(*level.in_space, 4 * frames * pixels);
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    const Matrix small =
        band_of(frame / abreast, kept).column_range(frame % abreast * channels, channels);
    device_.kernels().upsample(small, width_, large.row_range(4 * frame * pixels, 4 * pixels));
  }
  top_ = 2 * kept.first;
  height_ = 2 * (kept.end - kept.first);
  width_ *= 2;
  make_current(convolve_to_spare(*level.in_space, large.rows));
}

std::vector<Matrix> VaeDecoder::decode_next(std::vector<float> latents) {
  const VaeConfig& config = weights_.config;
  for (std::size_t i = 0; i < latents.size(); ++i) {
    latents[i] =
        latents[i] * config.deviation[i % config.channels] + config.mean[i % config.channels];
  }
  top_ = 0;
  height_ = rows_;
  width_ = columns_;
  const Matrix input = spare(frame_size(), config.channels);
  const Matrix sent{latents_.send({bytes_of(latents)})[0], DType::f32, input.rows, input.columns};
  device_.kernels().elementwise({kernels::Operation::copy, sent, {}, input});
  weights_.latent_in.apply(device_, input, input_for(weights_.first, frame_size()));
  make_current(convolve_to_spare(weights_.first, frame_size()));
  apply(weights_.before_attention);
  attend();
  apply(weights_.after_attention);
  for (std::size_t level = 0; level < bands_.size(); ++level) {
    for (const ResidualBlock& block : weights_.levels[level].blocks) apply(block);
    enlarge(weights_.levels[level], bands_[level]);
  }
  activate(current_, weights_.last_norm, input_for(weights_.last, current_.rows));
  is_first_frame_ = false;
  make_current(convolve_to_spare(weights_.last, current_.rows));
  std::vector<Matrix> frames(current_.rows / frame_size());
  for (int frame = 0; frame < count_of(frames); ++frame)
    frames[frame] = band_of(frame, bands_.back());
  return frames;
}

}  // namespace sparsp::wan
