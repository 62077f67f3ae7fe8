#include "models/h3/block.hpp"

#include <utility>

namespace sparsp::h3 {

BlockRun::BlockRun(const Context& context, DType type, const TransformerSizes& sizes, int tokens,
                   float epsilon)
    : context_(context),
      device_(context.device),
      epsilon_(epsilon),
      attention_(device_, {nullptr, type, kBlockSize, sizes.head_size}, sizes.heads,
                 ceil_div(tokens, kBlockSize), 1, tokens, 1),
      state_(device_.zeros(DType::f32, attention_.padded_keys(), sizes.token_width())),
      update_(device_.tensor(DType::f32, state_.rows, state_.columns)),
      exact_(device_.tensor(DType::f32, state_.rows, state_.columns)),
      normed_(device_.tensor(type, state_.rows, state_.columns)),
      wide_(device_.tensor(type, state_.rows,
                           std::max(3 * sizes.width(), std::int64_t{2} * sizes.mlp_width))) {
  const std::int64_t count = std::max<std::int64_t>(state_.columns, sizes.head_size);
  ones_ = device_.upload(std::vector(count, 1.0F), count, DType::f32);
}

const Matrix& BlockRun::normalize(const Tensor& weight, const Matrix& bias) {
  const float* gain = std::exchange(gain_, nullptr);
  device_.kernels().normalize({.input = state_,
                               .output = exact_,
                               .weight = weight.floats(),
                               .bias = bias.floats(),
                               .epsilon = epsilon_,
                               .subtract_mean = bool(bias),
                               .update = gain != nullptr ? Matrix(update_) : Matrix(),
                               .gate = gain});
  device_.kernels().elementwise({kernels::Operation::copy, exact_, {}, normed_});
  return normed_;
}

void BlockRun::apply(const Block& block, const Matrix& rotation) {
  const auto or_ones = [&](const Tensor& vector) { return (vector ? vector : ones_).floats(); };
  const auto part = [&](int index, const Linear& layer) {
    return wide_.reshaped(3 * state_.rows, layer.outputs())
        .row_range(index * state_.rows, state_.rows);
  };
  normalize(block.attention_norm);
  const Matrix queries = block.query.apply(context_, normed_, part(0, block.query));
  const Matrix keys = block.key.apply(context_, normed_, part(1, block.key));
  const Matrix values = block.value.apply(context_, normed_, part(2, block.value));
  attention_.set_keys(0, {keys, {or_ones(block.key_norm), epsilon_, true}, rotation}, {values});
  attention_.attend(0, {queries, {or_ones(block.query_norm), epsilon_, true}, rotation}, keys,
                    values);
  block.out.apply(context_, values, update_);
  gain_ = or_ones(block.attention_gain);
  const Matrix hidden = block.mlp.expand(context_, normalize(block.mlp_norm),
                                         wide_.reshaped(2 * state_.rows, block.mlp.gate.outputs()));
  block.mlp.out.apply(context_, hidden, update_);
  gain_ = or_ones(block.mlp_gain);
}

}  // namespace sparsp::h3
