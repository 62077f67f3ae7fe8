#include "kernels/cpu/merge_delta.hpp"

#include "kernels/bfloat16.hpp"

namespace sparsp::kernels::cpu {
namespace {

template <typename Value>
void merge_delta_row(const MergeDelta& args, std::int64_t row) {
  auto* weight = static_cast<Value*>(args.weight.at(row));
  const auto [outer_row, delta_row] = args.factor_rows(static_cast<int>(row));
  const auto* delta = static_cast<const Value*>(args.delta.at(delta_row));
  const auto* outer = args.outer ? static_cast<const Value*>(args.outer.at(outer_row)) : nullptr;
  const float row_gain = args.row_gains != nullptr ? args.row_gains[row] : 1;
  const std::int64_t width = args.delta.columns;
  for (std::int64_t block = 0; block * width < args.weight.columns; ++block) {
    for (std::int64_t i = 0; i < width; ++i) {
      const std::int64_t column = block * width + i;
      const float factor = outer != nullptr ? float(outer[args.is_kronecker ? block : i]) : 1;
      const float gain = args.column_gains != nullptr ? args.column_gains[column] : row_gain;
      weight[column] = Value(args.merged(float(weight[column]), factor * float(delta[i]), gain));
    }
  }
}

}  // namespace

void merge_delta(const MergeDelta& args) {
  const auto merge_row =
      args.weight.type == DType::f32 ? merge_delta_row<float> : merge_delta_row<Bfloat16>;
#pragma omp parallel for if (args.weight.rows * args.weight.columns > 100'000)
  for (std::int64_t row = 0; row < args.weight.rows; ++row) merge_row(args, row);
}

}  // namespace sparsp::kernels::cpu
