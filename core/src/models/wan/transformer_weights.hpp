#pragma once

#include "models/layers/token_state.hpp"
#include "support/config.hpp"

namespace sparsp::wan {

/// The rows of text that the transformer attends to. Those past the prompt are zeros, and count.
constexpr int kTextRows = 512;
/// A block's modulation: shift, scale and gate for attention, and again for the MLP.
constexpr int kModulations = 6;

struct TransformerConfig : TransformerSizes {
  explicit TransformerConfig(const Config& file);

  int frequencies;
  int input_channels;
  LatentFormat latents;
  int image_width;      ///< 0 unless it attends to CLIP's view of the start image.
  int image_positions;  ///< 0 unless it attends to a last image too.
  int longest_side;
  float epsilon;
};

struct AttentionWeights : Projections {
  AttentionWeights(WeightLoader& loader, const std::string& name, std::int64_t width,
                   DType gemm_type, DType key_type);

  Linear out;
  Tensor query_norm, key_norm;
};

struct ImageKeys {
  Linear key, value;
  Tensor key_norm;
};

struct BlockWeights {
  BlockWeights(WeightLoader& loader, const std::string& name, const TransformerConfig& config,
               DType gemm_type);

  Tensor modulation;
  AttentionWeights self, cross;
  std::optional<ImageKeys> image;
  NormWeights cross_norm;
  Mlp mlp;
};

struct ImageEmbedder {
  ImageEmbedder(WeightLoader& loader, const std::string& name, std::int64_t inputs,
                std::int64_t outputs);

  NormWeights first_norm;
  Linear in, out;
  NormWeights last_norm;
  Tensor positions;  ///< They tell the first image from the last, where there are both.
};

struct Weights : TransformerWeights {
  Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products);

  [[nodiscard]] std::unique_ptr<Transformer> start(
      const Context& context, const RankTokens& tokens,
      std::span<const Conditioning> prompts) const override;
  void free_layer(int layer) override { const BlockWeights freed = std::move(blocks[layer]); }

  TransformerConfig config;
  Linear patch_in;
  Embedder time;
  Linear time_projection, text_in, text_out, patch_out;
  std::optional<ImageEmbedder> image;
  Tensor final_modulation;
  std::vector<BlockWeights> blocks;
};

}  // namespace sparsp::wan
