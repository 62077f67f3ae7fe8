#pragma once

#include "models/wan/vae_config.hpp"
#include "models/wan/vae_stream.hpp"

namespace sparsp::wan {

struct EncoderLevel {
  EncoderLevel(WeightLoader& loader, const VaeConfig& config, int index);

  std::vector<ResidualBlock> blocks;
  std::optional<Convolution> in_space, in_time;
  /// Averages of the level's input: one for each of the frames that become one.
  std::vector<Convolution> shortcuts;
};

struct EncoderWeights {
  EncoderWeights(WeightLoader& loader, const VaeConfig& sizes);

  VaeConfig config;
  Convolution first;
  std::vector<EncoderLevel> levels;
  MiddleBlock middle;
  Tensor last_norm;
  Convolution last;
  Linear latent_out;
};

/// Encodes a video, a latent frame at a time.
class VaeEncoder : VaeStream {
 public:
  /// [row][column][RGB] in -1..1, or nothing for mid-grey.
  using FrameSource = std::function<std::vector<float>(int frame)>;

  VaeEncoder(const EncoderWeights& weights, Device& own_device, int columns, int rows,
             FrameSource source);

  /// [rows * columns][channels], scaled as the sampler takes them.
  [[nodiscard]] std::vector<float> encode_next();

 private:
  void enter();
  void shrink_in_space(const Convolution& convolution);
  void shrink_in_time(const Convolution& convolution);
  void add_averages(const EncoderLevel& level, const Matrix& input);

  const EncoderWeights& weights_;
  int columns_, rows_;
  FrameSource source_;
  int frames_read_ = 0;
  bool is_first_ = true;
  Buffer level_input_, padded_;
  std::map<const Convolution*, Tensor> last_frames_;
};

}  // namespace sparsp::wan
