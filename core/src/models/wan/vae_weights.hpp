#pragma once

#include <optional>

#include "models/linear.hpp"
#include "sparsity/token_order.hpp"
#include "support/config.hpp"

namespace sparsp::wan {

struct VaeConfig {
  /// The sizes of Wan2.1's own, without its statistics.
  VaeConfig() = default;
  explicit VaeConfig(const Config& file);

  /// Frames, rows and columns of pixels to one latent. The first latent frame gives one frame.
  [[nodiscard]] Axes stride() const;

  int channels = 16;
  int blocks_per_level = 3;
  std::vector<int> widths{384, 384, 384, 192, 96};  ///< The decoder's: the middle, then each level.
  std::vector<bool> doubles_time{true, true, false};  ///< For each level but the last.
  std::vector<float> mean = std::vector(channels, 0.0F);
  std::vector<float> deviation = std::vector(channels, 1.0F);
};

struct Convolution {
  /// A kernel of two sizes is applied frame by frame.
  Convolution(WeightLoader& loader, const std::string& name, int inputs, int outputs,
              const Shape& size);

  Axes kernel;
  Tensor weight, bias;
};

struct ResidualBlock {
  ResidualBlock(WeightLoader& loader, const std::string& name, int inputs, int outputs);

  Tensor first_norm, second_norm;
  Convolution first, second;
  std::optional<Linear> shortcut;
};

struct DecoderLevel {
  std::vector<ResidualBlock> blocks;
  std::optional<Convolution> in_time, in_space;
};

struct DecoderWeights {
  DecoderWeights(WeightLoader& loader, const VaeConfig& sizes);

  VaeConfig config;
  Linear latent_in;
  Convolution first;
  ResidualBlock before_attention;
  Tensor attention_norm;
  Linear attention_in, attention_out;
  ResidualBlock after_attention;
  std::vector<DecoderLevel> levels;
  Tensor last_norm;
  Convolution last;
};

}  // namespace sparsp::wan
