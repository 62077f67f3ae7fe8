#pragma once

#include "models/encoders/gated_run.hpp"
#include "models/video_model.hpp"

namespace sparsp {

/// The encoder of T5 1.1, Flan-T5 and UMT5.
class T5Encoder {
 public:
  /// Checks every tensor against the config.
  explicit T5Encoder(Component files);

  [[nodiscard]] const EncoderInfo& info() const { return info_; }

  [[nodiscard]] std::vector<Conditioning> encode(Device& device, DType type,
                                                 std::span<const PromptTokens> prompts,
                                                 const LayerProgress& progress) const;

 private:
  [[nodiscard]] GatedLayer load_layer(WeightLoader& loader, int index) const;
  [[nodiscard]] const StoredTensor& position_bias(WeightLoader& loader, int index) const;
  [[nodiscard]] const StoredTensor& embedding(WeightLoader& loader) const;
  [[nodiscard]] Tensor final_norm(WeightLoader& loader) const;
  [[nodiscard]] int bucket_of(int distance) const;
  [[nodiscard]] std::vector<float> bias_by_distance(const StoredTensor& by_bucket,
                                                    int longest) const;

  WeightSet weights_;
  int width_, layers_, heads_, head_size_, hidden_width_, vocabulary_size_, buckets_, far_distance_;
  float epsilon_;
  bool has_bias_per_layer_;
  EncoderInfo info_;
};

}  // namespace sparsp
