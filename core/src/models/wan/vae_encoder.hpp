#pragma once

#include "models/wan/vae_config.hpp"
#include "models/wan/vae_stream.hpp"
#include "sparsp/request.hpp"

namespace sparsp::wan {

struct EncoderLevel {
  EncoderLevel(WeightLoader& loader, const VaeConfig& config, int index);

  std::vector<ResidualBlock> blocks;
  std::optional<Convolution> in_space, in_time;
  std::optional<Convolution> shortcut;  ///< Averages the level's input, for a video's first frame.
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

/// Encodes a video of the image followed by mid-grey, a latent frame at a time.
class VaeEncoder : VaeStream {
 public:
  /// The image has the video's size. Wan2.2's VAE encodes only the first latent frame.
  VaeEncoder(const EncoderWeights& weights, Device& own_device, const Image& image);

  /// [rows * columns][channels], scaled as the sampler takes them.
  [[nodiscard]] std::vector<float> encode_next();

 private:
  void enter();
  void shrink_in_space(const Convolution& convolution);
  void shrink_in_time(const Convolution& convolution);

  const EncoderWeights& weights_;
  const Image& image_;
  bool is_first_ = true;
  Buffer level_input_, padded_;
  std::map<const Convolution*, Tensor> last_frames_;
};

}  // namespace sparsp::wan
