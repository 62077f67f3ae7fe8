#pragma once

#include <functional>

#include "weights/weight_loader.hpp"

namespace sparsp {

/// The encoder of T5 1.1, Flan-T5 and UMT5.
class T5Encoder {
 public:
  /// Checks every tensor against the folder's config.json.
  explicit T5Encoder(const std::filesystem::path& folder);

  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] int layers() const { return layers_; }
  [[nodiscard]] int vocabulary_size() const { return vocabulary_size_; }
  [[nodiscard]] std::int64_t parameters() const { return parameters_; }

  /// [prompt][token * width]. The device holds one layer's weights at a time, so an encoder larger
  /// than the card is no obstacle, and nothing stays behind.
  [[nodiscard]] std::vector<std::vector<float>> encode(
      Device& device, DType type, const std::vector<std::vector<int>>& prompts,
      const std::function<void(int layers_done)>& on_layer) const;

 private:
  struct Layer;
  class Run;

  [[nodiscard]] const StoredTensor& embedding(WeightLoader& loader) const;
  [[nodiscard]] Tensor final_norm(WeightLoader& loader) const;
  [[nodiscard]] int bucket_of(int distance) const;

  Checkpoint checkpoint_;
  int width_, layers_, heads_, head_size_, hidden_width_, vocabulary_size_, buckets_, far_distance_;
  float epsilon_;
  bool has_bias_per_layer_;
  std::int64_t parameters_;
};

}  // namespace sparsp
