#pragma once

#include "models/linear.hpp"
#include "sparsity/token_order.hpp"
#include "support/config.hpp"

namespace sparsp::wan {

/// A block's modulation: shift, scale and gate for attention, and again for the MLP.
constexpr int kModulations = 6;

struct TransformerConfig {
  TransformerConfig() = default;
  explicit TransformerConfig(const Config& file);

  [[nodiscard]] std::int64_t width() const { return std::int64_t{heads} * head_size; }
  /// A token's values are ordered by row, column and channel, on the way in and out.
  [[nodiscard]] int patch_values() const { return volume_of(patch) * channels; }

  // What Diffusers assumes for keys that a file leaves out.
  int heads = 40;
  int head_size = 128;
  int layers = 40;
  int mlp_width = 13824;
  int text_width = 4096;
  int frequencies = 256;
  int channels = 16;
  int longest_side = 1024;
  Axes patch{1, 2, 2};
  float epsilon = 1e-6F;
};

struct AttentionWeights {
  AttentionWeights(WeightLoader& loader, const std::string& name, std::int64_t width,
                   DType product_type, DType key_type);

  Linear query, key, value, out;
  Tensor query_norm, key_norm;
};

struct BlockWeights {
  BlockWeights(WeightLoader& loader, const std::string& name, const TransformerConfig& config,
               DType product_type);

  Tensor modulation;  ///< With the 1 of "1 + scale" added.
  AttentionWeights self, cross;
  Tensor cross_norm_weight, cross_norm_bias;
  Linear mlp_in, mlp_out;
};

struct TransformerWeights {
  /// The linear layers that take video tokens in the blocks get `product_type`.
  TransformerWeights(WeightLoader& loader, const TransformerConfig& sizes, DType product_type);

  TransformerConfig config;
  Linear patch_in, time_in, time_out, time_projection, text_in, text_out, patch_out;
  Tensor final_modulation;  ///< Shift, and 1 + scale.
  std::vector<BlockWeights> blocks;
};

}  // namespace sparsp::wan
