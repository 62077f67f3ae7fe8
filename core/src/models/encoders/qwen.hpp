#pragma once

#include "models/encoders/llama.hpp"
#include "models/encoders/qwen_vision.hpp"

namespace sparsp {

/// Qwen3-VL, used for its hidden states after some of its layers.
class QwenEncoder {
 public:
  /// Checks those layers' tensors against the config.
  QwenEncoder(const Component& files, const Config& preprocessing, int layers);

  [[nodiscard]] const EncoderInfo& info() const { return info_; }
  [[nodiscard]] const QwenVision& vision() const { return vision_; }

  /// [token][width]. The prompt's pictures take the places of its runs of `picture_id`.
  [[nodiscard]] std::vector<float> encode(Device& device, DType type, const PromptTokens& prompt,
                                          int picture_id, const LayerProgress& progress) const;

 private:
  struct Layer {
    GatedLayer gated;
    Tensor query_norm, key_norm;
  };

  [[nodiscard]] Layer load_layer(WeightLoader& loader, int index) const;
  [[nodiscard]] const StoredTensor& embedding(WeightLoader& loader) const;

  WeightSet weights_;
  Config config_;
  EncoderInfo info_;
  QwenVision vision_;
  int layers_, heads_, key_heads_, head_size_, hidden_width_;
  float epsilon_;
  double rotation_base_;
  std::vector<int> pairs_by_axis_;
};

/// Works out Qwen3-VL's settings from its tensors.
Recognizer find_qwen;

}  // namespace sparsp
