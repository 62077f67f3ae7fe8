#include <fmt/core.h>

#include <cmath>

#include "models/h3/vae.hpp"
#include "models/layers/convolution.hpp"
#include "sampling/noise.hpp"

namespace sparsp::h3 {
namespace {

/// Zeros come before a lone frame, so only a kernel's last frame counts.
Convolution load_still(WeightLoader& loader, const std::string& name, int inputs, int outputs) {
  std::vector<int> columns = channels_last(inputs, 27, padded_channels(inputs));
  columns.erase(columns.begin(), columns.begin() + std::ssize(columns) / 3 * 2);
  Convolution convolution;
  convolution.kernel = {1, 3, 3};
  convolution.weight =
      loader.matrix(name + ".weight", {outputs, inputs, 3, 3, 3}, loader.type(), {{}, columns});
  convolution.bias = loader.matrix(name + ".bias", {outputs}, loader.type());
  return convolution;
}

struct EncoderWeights {
  struct Residual {
    NormWeights first_norm;
    Convolution first;
    NormWeights second_norm;
    Convolution second;
    std::optional<Linear> shortcut;
    std::optional<Convolution> halving;  ///< Comes after it.
  };

  EncoderWeights(WeightLoader& loader, const VaeConfig& config)
      : first(load_still(loader, "encoder.conv_in", 3, config.widths[0])),
        last_norm(loader, "encoder.norm_out", config.widths.back()),
        last(load_still(loader, "encoder.conv_out", config.widths.back(), 2 * config.channels)),
        mixer(loader, "quant_conv", {last_outputs(config), last_outputs(config), 1, 1, 1},
              loader.type(), DType::f32) {
    int inputs = config.widths[0];
    for (int level = 0; level < count_of(config.widths); ++level) {
      const int width = config.widths[level];
      const std::string prefix = fmt::format("encoder.down_blocks.{}.", level);
      for (int index = 0; index < config.blocks_per_level; ++index, inputs = width) {
        const std::string name = fmt::format("{}resnets.{}.", prefix, index);
        blocks.push_back({{loader, name + "norm1", inputs},
                          load_still(loader, name + "conv1", inputs, width),
                          {loader, name + "norm2", width},
                          load_still(loader, name + "conv2", width, width)});
        if (inputs != width)
          blocks.back().shortcut.emplace(loader, name + "conv_shortcut",
                                         Shape{width, inputs, 1, 1, 1});
      }
      if (config.strides[level] > 1)
        blocks.back().halving = load_still(loader, prefix + "downsamplers.0.conv", width, width);
    }
  }

  /// A mean and a logarithm of the variance for each channel.
  static int last_outputs(const VaeConfig& config) { return 2 * config.channels; }

  Convolution first;
  NormWeights last_norm;
  Convolution last;
  Linear mixer;
  std::vector<Residual> blocks;
};

class TileEncoder {
 public:
  TileEncoder(WeightLoader& loader, Device& device, const VaeConfig& config)
      : config_(config),
        weights_(loader, config),
        device_(device),
        type_(loader.type()),
        affine_(device.tensor(DType::f32, 2, std::ranges::max(config.widths))),
        sums_(device.allocate(2 * sizeof(double) * kernels::MeasureGroups::kMostParts *
                              affine_.columns)) {}

  /// From [pixel][padded channel] to [cell][moment].
  std::vector<float> encode(std::span<const float> pixels, int width) {
    width_ = width;
    const Tensor input = device_.upload(pixels, padded_channels(3), type_);
    Matrix state = convolve(weights_.first, input, nullptr, memory_[0]);
    for (const EncoderWeights::Residual& block : weights_.blocks) {
      const Matrix hidden = convolve(block.first, state, &block.first_norm, memory_[1]);
      if (block.shortcut) {
        state = block.shortcut->apply(device_, state,
                                      device_.fit(memory_[2], type_, state.rows, hidden.columns));
        std::swap(memory_[0], memory_[2]);
      }
      convolve(block.second, hidden, &block.second_norm, memory_[0], 1, true);
      if (block.halving) state = convolve(*block.halving, state, nullptr, memory_[0], 2);
    }
    state = convolve(weights_.last, state, &weights_.last_norm, memory_[1]);
    return device_.download(weights_.mixer.apply(
        device_, state, device_.fit(memory_[2], DType::f32, state.rows, state.columns)));
  }

 private:
  /// With a border that mirrors the picture. A stride of 2 has none at the top and left.
  Matrix convolve(const Convolution& convolution, const Matrix& input, const NormWeights* norm,
                  Buffer& memory, int stride = 1, bool accumulate = false) {
    kernels::Kernels& ops = device_.kernels();
    if (norm != nullptr)
      ops.measure_groups({input, config_.groups, norm->weight.floats(), norm->bias.floats(),
                          config_.group_epsilon, affine_.floats(), sums_.as<double>()});
    const int before = stride == 1 ? 1 : 0;
    const int height = static_cast<int>(input.rows) / width_ + before + 1;
    const int width = width_ + before + 1;
    const Matrix padded = device_.fit(padded_, type_, std::int64_t{height} * width, input.columns);
    ops.resample({.input = input,
                  .width = width_,
                  .output = padded,
                  .before = before,
                  .after = 1,
                  .affine = norm != nullptr ? affine_.floats() : nullptr,
                  .silu = norm != nullptr});
    const Matrix lines = padded.reshaped(height, width * input.columns);
    const auto mirror = [&](int size, const auto& line) {
      if (before > 0) ops.elementwise({kernels::Operation::copy, line(2), {}, line(0)});
      ops.elementwise({kernels::Operation::copy, line(size - 3), {}, line(size - 1)});
    };
    mirror(height, [&](int row) { return lines.row_range(row, 1); });
    mirror(width,
           [&](int column) { return lines.column_range(column * input.columns, input.columns); });
    width_ /= stride;
    const Matrix output =
        device_.fit(memory, type_, input.rows / stride / stride, convolution.weight.rows);
    ops.convolve({.input = padded,
                  .weight = convolution.weight,
                  .bias = convolution.bias,
                  .output = output,
                  .height = height,
                  .width = width,
                  .kernel = convolution.kernel,
                  .accumulate = accumulate,
                  .pads = false,
                  .stride = stride});
    return output;
  }

  const VaeConfig& config_;
  EncoderWeights weights_;
  Device& device_;
  DType type_;
  Tensor affine_;
  Buffer sums_, padded_;
  std::array<Buffer, 3> memory_;
  int width_ = 0;
};

std::vector<float> tile_pixels(std::span<const float> pixels, int picture_width,
                               const Tiling& tiling, const Tiling::Tile& tile) {
  std::vector<float> own;
  for (int y = tile.top * kPixelsPerLatent; y < (tile.top + tiling.height) * kPixelsPerLatent;
       ++y) {
    for (int x = tile.left * kPixelsPerLatent; x < (tile.left + tiling.width) * kPixelsPerLatent;
         ++x) {
      for (int colour = 0; colour < 3; ++colour)
        own.push_back(
            ((pixels[3 * (y * picture_width + x) + colour] + 1) / 2 - kPixelMean.at(colour)) /
            kPixelDeviation.at(colour));
      own.resize(own.size() + padded_channels(3) - 3);
    }
  }
  return own;
}

float rounded_to_fp16(float value) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 2048), exponent - 11);
}

}  // namespace

std::int64_t check_encoder(const WeightSet& weights, const VaeConfig& config) {
  WeightLoader checker(weights);
  const EncoderWeights checked(checker, config);
  return checker.parameters();
}

void encode_frame(WeightLoader& loader, Device& device, const VaeConfig& config,
                  std::span<const float> pixels, Latents& frame) {
  const auto [unused, rows, columns] = frame.size();
  const std::size_t channels = config.channels;
  const std::size_t cells = std::size_t{1} * rows * columns;
  const Tiling tiling(rows, columns);
  TileEncoder encoder(loader, device, config);
  std::vector<float> moments(cells * 2 * channels);
  for (const Tiling::Tile& tile : tiling.tiles) {
    const std::vector<float> own =
        encoder.encode(tile_pixels(pixels, columns * kPixelsPerLatent, tiling, tile),
                       tiling.width * kPixelsPerLatent);
    for (int cell = 0; cell < tiling.height * tiling.width; ++cell) {
      const auto [y, x] = std::pair(cell / tiling.width, cell % tiling.width);
      const float share = tiling.share(tile, y, x);
      for (std::size_t i = 0; i < 2 * channels; ++i)
        moments[2 * channels * ((tile.top + y) * columns + tile.left + x) + i] +=
            share * own[2 * channels * cell + i];
    }
  }
  // The makers draw the sample with this seed, and keep it in fp16.
  constexpr int kSeed = 42;
  std::vector<float> planes = normal_noise(kSeed, cells * channels);
  for (std::size_t i = 0; i < planes.size(); ++i) {
    const std::size_t channel = i / cells;
    const float* own = &moments[i % cells * 2 * channels + channel];
    const float sample =
        own[0] + std::exp(std::clamp(own[channels], -30.0F, 20.0F) / 2) * planes[i];
    planes[i] = (rounded_to_fp16(sample) - config.mean[channel]) / config.deviation[channel];
  }
  frame.assign_planes(planes);
}

}  // namespace sparsp::h3
