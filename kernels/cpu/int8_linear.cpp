#include <algorithm>
#include <vector>

#include "kernels/cpu/convrot.hpp"
#include "kernels/cpu/int8.hpp"
#include "kernels/cpu/int8_rounding.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace sparsp::kernels::cpu {
namespace {

void quantize_row(std::span<float> values, const Int8Rows& output, std::int64_t row,
                  StochasticRounding stochastic = {}) {
  const int group = static_cast<int>(output.rotation);
  rotate_groups(values, group);
  const float step = step_of(values);
  output.scales[row] = step / std::sqrt(static_cast<float>(group));
  for (std::uint32_t column = 0; column < values.size(); ++column) {
    const float noise = stochastic.is_on ? stochastic.noise(row, column) : 0;
    output.values[row * output.columns + column] =
        round_to_steps(values[column] + step * noise, step);
  }
}

}  // namespace

void quantize_rows(const QuantizeRows& args) {
#pragma omp parallel for
  for (std::int64_t row = 0; row < args.input.rows; ++row) {
    std::vector<float> values(args.input.columns);
    load_row(args.input, row, values.data());
    if (args.gates) {
      std::vector<float> gates(values.size());
      load_row(args.gates, row, gates.data());
      for (std::size_t i = 0; i < values.size(); ++i) values[i] *= silu(gates[i]);
    }
    for (std::int64_t column = args.first_gelu_column; column < args.input.columns; ++column)
      values[column] = tanh_gelu(values[column]);
    quantize_row(values, args.output, row, args.stochastic);
  }
}

void normalize_int8(const Normalize& args, const Int8Rows& output) {
  constexpr std::int64_t kRowsAtOnce = 256;
  std::vector<float> normed(kRowsAtOnce * output.columns);
  for (std::int64_t first = 0; first < args.input.rows; first += kRowsAtOnce) {
    const std::int64_t count = std::min(kRowsAtOnce, args.input.rows - first);
    Normalize part = args;
    part.input = args.input.row_range(first, count);
    part.output = {
        .data = normed.data(), .type = DType::f32, .rows = count, .columns = output.columns};
    if (args.update) part.update = args.update.row_range(first, count);
    if (args.sets != nullptr) part.sets += first;
    normalize(part);
    quantize_rows({part.output, output.row_range(first, count)});
  }
}

void matmul_int8(const Int8Matmul& args) {
  const std::int64_t depth = args.input.columns;
  std::vector<float> bias(args.weight.rows);
  if (args.bias) load_row(args.bias, 0, bias.data());
#pragma omp parallel for
  for (std::int64_t row = 0; row < args.input.rows; ++row) {
    std::vector<float> results(args.weight.rows);
    if (args.accumulate) load_row(args.output, row, results.data());
    for (std::int64_t channel = 0; channel < args.weight.rows; ++channel) {
      const auto sum = static_cast<float>(dot_integers(
          args.input.values + row * depth, args.weight.values + channel * depth, depth));
      results[channel] +=
          sum * args.input.scales[row] * args.weight.scales[channel] + bias[channel];
    }
    store_row(results.data(), args.output, row);
  }
}

}  // namespace sparsp::kernels::cpu
