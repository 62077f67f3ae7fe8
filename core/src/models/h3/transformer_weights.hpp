#pragma once

#include "models/h3/block.hpp"
#include "models/h3/positions.hpp"
#include "support/config.hpp"

namespace sparsp::h3 {

/// In the order of a block's modulations.
enum Modality : std::uint8_t { kVideo, kText, kAudio, kModalities };

struct TransformerConfig : TransformerSizes {
  explicit TransformerConfig(const Config& file);

  int refiner_layers;
  LatentFormat latents;
  int frequencies, time_hidden_width, time_width;
  int table_rows;  ///< Above 0 if it is pruned: a table of that many times stands for the embedder.
  Rotary rotary;
  float epsilon;
};

struct ModulatedBlock : Block {
  Linear modulation;
};

struct Weights : TransformerWeights {
  Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products);

  [[nodiscard]] std::unique_ptr<Transformer> start(
      const Context& context, const RankTokens& tokens,
      std::span<const Conditioning> prompts) const override;

  TransformerConfig config;
  DType time_type;  ///< Of the modulations' weights.
  Linear patch_in, audio_in, text_in, final_modulation, patch_out, audio_out;
  std::optional<Embedder> time;
  Tensor time_table, refined_norm, final_norm;
  std::vector<Block> refiner;
  std::vector<ModulatedBlock> blocks;
};

/// A block's modulation is made a layer ahead, since the layer before it needs it to finish.
[[nodiscard]] std::optional<int> layer_of_weight(std::string name);

}  // namespace sparsp::h3
