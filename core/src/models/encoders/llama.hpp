#pragma once

#include "models/encoders/gated_run.hpp"
#include "models/video_model.hpp"

namespace sparsp {

/// As Llama and its kin name it. The last three are the widths of all queries, all keys and the
/// MLP.
[[nodiscard]] GatedLayer load_llama_layer(WeightLoader& loader, int index, std::int64_t width,
                                          std::int64_t queries, std::int64_t keys,
                                          std::int64_t hidden);

/// Llama, used for its hidden states.
class LlamaEncoder {
 public:
  /// Checks every tensor against the config. The last `skipped_layers` and the last norm never run.
  LlamaEncoder(const Component& files, int skipped_layers);

  [[nodiscard]] const EncoderInfo& info() const { return info_; }

  /// [token][width]
  [[nodiscard]] std::vector<float> encode(Device& device, DType type, std::span<const int> ids,
                                          const LayerProgress& progress) const;

 private:
  [[nodiscard]] GatedLayer load_layer(WeightLoader& loader, int index) const;
  [[nodiscard]] const StoredTensor& embedding(WeightLoader& loader) const;

  WeightSet weights_;
  int layers_, heads_, key_heads_, head_size_, hidden_width_;
  float epsilon_;
  double rotation_base_;
  EncoderInfo info_;
};

}  // namespace sparsp
