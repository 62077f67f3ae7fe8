#pragma once

#include "attention/cross_attention.hpp"
#include "models/wan/transformer_weights.hpp"

namespace sparsp::wan {

/// The rows of text that the transformer attends to. Those past the prompt are zeros, and count.
constexpr int kTextRows = 512;

/// The transformer on one rank's tokens. Everything but self-attention is local to a token.
class Transformer {
 public:
  /// `tokens[row]` indexes `grid`, or is -1 for a row that only fills its block.
  Transformer(const TransformerWeights& weights, Device& device, const Axes& grid, int block_size,
              std::span<const int> tokens);

  /// Every layer's keys and values for a prompt's [tokens * text_width] states.
  [[nodiscard]] CrossAttention prepare_prompt(std::vector<float> states) const;

  /// `patches` and `velocity` are fp32, [rows, patch_values].
  void predict(const Matrix& patches, float timestep, CrossAttention& prompt,
               const SelfAttention& attention, const Matrix& velocity);

 private:
  void embed_time(float timestep);
  [[nodiscard]] Matrix third(int index, Rows rows) const;
  [[nodiscard]] HeadRows project(const Linear& linear, const Tensor& norm, int index, Rows rows,
                                 bool rotates) const;
  [[nodiscard]] Matrix project_out(const Linear& linear, Rows rows) const;
  void finish_layer(int layer, CrossAttention& prompt, Rows rows);
  void add_and_normalize(Rows rows, const Matrix& update, const float* gate, const float* weight,
                         const float* bias, bool is_last = false);
  [[nodiscard]] const float* modulation(int layer, int row) const;

  const TransformerWeights& weights_;
  const TransformerConfig& config_;
  Device& device_;
  DType type_;
  int block_size_;
  Tensor rotation_;
  Tensor waves_, time_hidden_, time_, time_activated_, time_projected_, modulations_;
  Tensor state_, attended_, update_, wide_;
  Tensor narrow_;  ///< Only for FP8.
  Matrix normed_;  ///< What the blocks' linear layers read: `narrow_`, or else `attended_` again.
};

}  // namespace sparsp::wan
