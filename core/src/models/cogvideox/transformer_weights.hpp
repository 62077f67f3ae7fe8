#pragma once

#include "models/layers/token_state.hpp"
#include "support/config.hpp"

namespace sparsp::cogvideox {

struct TransformerConfig : TransformerSizes {
  explicit TransformerConfig(const Config& file);

  int time_width;
  int text_tokens;
  LatentFormat latents;
  bool rotates;                       ///< 5b does. 2b adds waves to the tokens instead.
  int trained_rows, trained_columns;  ///< In tokens.
  double spatial_scale, temporal_scale;
  float epsilon;
};

/// A LayerNorm, and the layer that makes its shift, scale and gate for video and then for text.
struct ModulatedNorm {
  ModulatedNorm(WeightLoader& loader, const std::string& name, const TransformerConfig& config,
                int vectors);

  NormWeights norm;
  Linear modulation;
};

struct Block : Projections {
  Block(WeightLoader& loader, const std::string& name, const TransformerConfig& config,
        DType gemm_type);

  ModulatedNorm attention_norm, mlp_norm;
  NormWeights query_norm, key_norm;
  Linear out;
  Mlp mlp;
};

struct Weights : TransformerWeights {
  Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products);

  [[nodiscard]] std::unique_ptr<Transformer> start(
      const Context& context, const RankTokens& tokens,
      std::span<const Conditioning> prompts) const override;

  TransformerConfig config;
  Linear patch_in, text_in, patch_out;
  Embedder time;
  NormWeights final_norm;
  ModulatedNorm output_norm;
  std::vector<Block> blocks;
};

}  // namespace sparsp::cogvideox
