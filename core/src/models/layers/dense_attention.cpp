#include "models/layers/dense_attention.hpp"

#include <algorithm>
#include <cmath>

namespace sparsp {

void DenseAttention::attend(const Operands& operands) {
  constexpr std::int64_t kMostLogits = std::int64_t{1} << 25U;
  const auto& [queries, keys, values, output, heads, is_scaled, bias] = operands;
  const std::int64_t size = queries.columns / heads;
  const std::int64_t sharing = queries.columns / keys.columns;
  const int together = sharing == 1 ? heads : 1;
  const std::int64_t at_once = std::clamp<std::int64_t>(kMostLogits / keys.rows / together / 8 * 8,
                                                        8, std::max<std::int64_t>(queries.rows, 8));
  kernels::Kernels& ops = device_.kernels();
  for (std::int64_t first = 0; first < queries.rows; first += at_once) {
    const std::int64_t count = std::min(at_once, queries.rows - first);
    const Matrix logits = device_.fit(logits_, DType::f32, count, together * keys.rows);
    const Matrix weights = device_.fit(weights_, values.type, count, logits.columns);
    for (std::int64_t head = 0; head < heads; head += together) {
      ops.matmul({.input = queries.row_range(first, count).column_range(head * size, size),
                  .weight = keys.column_range(head / sharing * size, size),
                  .output = logits.column_range(0, keys.rows),
                  .scale = is_scaled ? 1 / std::sqrt(static_cast<float>(size)) : 1,
                  .repeats = together});
      for (std::int64_t i = 0; i < together; ++i) {
        ops.softmax({logits.column_range(i * keys.rows, keys.rows),
                     weights.column_range(i * keys.rows, keys.rows),
                     bias ? static_cast<const float*>(
                                bias.at((head + i) % bias.rows, bias.columns / 2 - first))
                          : nullptr});
      }
      ops.matmul({.input = weights.column_range(0, keys.rows),
                  .weight = values.column_range(head / sharing * size, size),
                  .output = output.row_range(first, count).column_range(head * size, size),
                  .weight_is_transposed = true,
                  .repeats = together});
    }
  }
}

Tensor DenseAttention::causal_bias(std::int64_t tokens) const {
  std::vector<float> bias(2 * tokens - 1, -1e30F);
  std::fill_n(bias.begin(), tokens, 0.0F);
  return device_.upload(bias, std::ssize(bias), DType::f32);
}

}  // namespace sparsp
