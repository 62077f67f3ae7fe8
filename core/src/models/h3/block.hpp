#pragma once

#include "attention/cross_attention.hpp"
#include "models/layers/token_state.hpp"

// The block that H3's transformer, its text refiner and its video decoder are made of.

namespace sparsp::h3 {

struct Block {
  Tensor attention_norm;
  Linear query, key, value, out;
  Tensor query_norm, key_norm;  ///< If empty, ones.
  Tensor mlp_norm;
  GatedMlp mlp;
  Tensor attention_gain{}, mlp_gain{};  ///< Likewise.
};

/// Takes a sequence that one device holds whole through such blocks. The residual stream is fp32.
class BlockRun {
 public:
  static constexpr int kBlockSize = 128;

  BlockRun(const Context& context, DType type, const TransformerSizes& sizes, int tokens,
           float epsilon);

  /// Zeros at first. Rows behind the tokens fill a block, and must be finite.
  [[nodiscard]] const Matrix& state() const { return state_; }
  void apply(const Block& block, const Matrix& rotation = {});
  /// The state after an RMS norm, or with a bias a LayerNorm, in the model's type.
  const Matrix& normalize(const Tensor& weight, const Matrix& bias = {});

 private:
  Context context_;
  Device& device_;
  float epsilon_;
  CrossAttention attention_;
  Tensor state_, update_, exact_, normed_, wide_, ones_;
  /// Set while `update_` has yet to be added.
  const float* gain_ = nullptr;
};

}  // namespace sparsp::h3
