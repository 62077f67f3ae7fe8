#pragma once

#include "models/video_model.hpp"

namespace sparsp {

/// Qwen3-VL's vision tower.
class QwenVision {
 public:
  static constexpr int kPatch = 16;
  static constexpr int kPixelsPerToken = 2 * kPatch;

  /// Checks every tensor against the config. `preprocessing` is a preprocessor_config.json.
  QwenVision(const Component& files, const Config& preprocessing, int output_width);

  /// The rows and columns of tokens for a picture whose sides are whole tokens.
  [[nodiscard]] std::pair<int, int> tokens_of(const Image& picture) const;
  /// [token][width] in fp32: the picture's embedding, and then what each of the language model's
  /// first layers adds to it (DeepStack).
  [[nodiscard]] std::vector<Tensor> encode(Device& device, DType type, const Image& picture,
                                           const std::function<void()>& check_cancelled) const;

  std::int64_t parameters = 0;

 private:
  struct Layer;
  struct Merger;

  /// [patch][value], with the four patches of a token together.
  [[nodiscard]] Tensor patches_of(Device& device, DType type, const Image& picture) const;
  /// The learnt grid of positions, stretched over the patches.
  [[nodiscard]] Tensor positions_of(Device& device, DType type, int rows, int columns) const;

  WeightSet weights_;
  int width_, heads_, mlp_width_, layers_, positions_, output_width_;
  std::vector<int> tapped_layers_;
  std::vector<float> mean_, deviation_;
  double least_pixels_, most_pixels_;
};

}  // namespace sparsp
