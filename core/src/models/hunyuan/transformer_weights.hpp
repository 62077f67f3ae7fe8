#pragma once

#include "models/layers/plain_block.hpp"
#include "models/layers/token_state.hpp"
#include "support/config.hpp"

namespace sparsp::hunyuan {

constexpr int kFrequencies = 256;
/// A block's modulation is made this many layers ahead, since the layer before it needs it to
/// finish.
constexpr int kModulationLead = 1;

struct TransformerConfig : TransformerSizes {
  explicit TransformerConfig(const Config& file);

  int dual_layers;  ///< The first ones, in which text has weights of its own.
  int refiner_layers;
  int pooled_width;
  LatentFormat latents;
  bool embeds_guidance;
  std::vector<int> rotary_sizes;
  double rotary_base;
};

/// A block's weights for one kind of token.
struct Stream {
  Linear modulation, query, key, value;
  Tensor query_norm, key_norm;
  /// A dual block has an MLP after `out`. A single one has `side` beside attention, and `out` takes
  /// both.
  Linear out;
  std::optional<Mlp> mlp;
  std::optional<Linear> side;
};

struct Block {
  Stream video;
  std::optional<Stream> own_text;

  [[nodiscard]] const Stream& text() const { return own_text ? *own_text : video; }
};

struct RefinerBlock {
  PlainBlock block;
  Linear gates;
};

struct Weights : TransformerWeights {
  Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products);

  [[nodiscard]] std::unique_ptr<Transformer> start(
      const Context& context, const RankTokens& tokens,
      std::span<const Conditioning> prompts) const override;

  TransformerConfig config;
  Linear patch_in, text_in, final_modulation, patch_out;
  Embedder time, pooled, refiner_time, refiner_text;
  std::optional<Embedder> guidance;
  std::vector<RefinerBlock> refiner;
  std::vector<Block> blocks;
};

}  // namespace sparsp::hunyuan
