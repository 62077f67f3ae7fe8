#pragma once

#include "models/video_model.hpp"

namespace sparsp {

/// A transformer whose encoders, VAE and sampler are another program's.
class BareTransformer final : public VideoModel {
 public:
  /// `config` is Diffusers', or empty to go by the tensors' shapes. Throws InvalidArgument unless
  /// the weights are a whole transformer of a family that runs this way.
  [[nodiscard]] static std::unique_ptr<BareTransformer> open(const WeightSet& weights,
                                                             const std::string& config);
  BareTransformer(Architecture sizes, const WeightSet& weights);

  using VideoModel::add_lora;

  [[nodiscard]] PromptTokens tokenize(const std::string& /*prompt*/) const override;
  /// Gives `prompts`, so that a dry run finds their memory.
  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& /*device*/, DType /*type*/, std::span<const PromptTokens> /*tokens*/,
      const LayerProgress& /*progress*/) const override {
    return prompts;
  }
  [[nodiscard]] std::vector<TensorAlias> aliases_of(const std::string& name) const override;
  void check_lora(const WeightSet& file) const override;

  std::vector<Conditioning> prompts;
};

}  // namespace sparsp
