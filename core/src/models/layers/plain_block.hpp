#pragma once

#include "models/layers/dense_attention.hpp"
#include "models/layers/linear.hpp"

namespace sparsp {

/// The textbook transformer block, which CLIP and HunyuanVideo's text refiner are made of.
struct PlainBlock {
  /// In the order of the members.
  using Names = std::array<const char*, 8>;

  PlainBlock(WeightLoader& loader, const std::string& prefix, const Names& names,
             std::int64_t width, std::int64_t mlp_width);

  NormWeights attention_norm;
  Linear query, key, value, out;
  NormWeights mlp_norm;
  Linear mlp_in, mlp_out;
};

/// Takes a short sequence through such blocks.
class PlainSequence {
 public:
  struct Shape {
    int heads = 1;
    std::int64_t mlp_width = 0;
    kernels::Operation activation = kernels::Operation::silu;
    float epsilon = 0;
    bool is_causal = false;
  };

  PlainSequence(const Context& context, const Matrix& state, const Shape& shape);

  /// `gates`, if set, is fp32: a row for the attention's result, and one for the MLP's.
  void apply(const PlainBlock& block, const Matrix& gates = {});

 private:
  void add_update(const Matrix& gates, int index);

  Context context_;
  Device& device_;
  Matrix state_;
  Shape shape_;
  DenseAttention attention_;
  Tensor normed_, queries_, keys_, values_, hidden_, bias_;
};

}  // namespace sparsp
