#include "weights/weight_change.hpp"

#include "support/numbers.hpp"

namespace sparsp {
namespace {

std::size_t product_bytes(const FactoredMatrix& matrix, std::int64_t rows) {
  if (!matrix.down) return 0;
  return round_up(matrix.down.reshaped(rows, matrix.down.columns).bytes(), kMatrixAlignment);
}

/// Any row of a Kronecker product may need any row of its factors.
std::int64_t rows_needed(const WeightChange& change, const FactoredMatrix& matrix,
                         std::int64_t rows) {
  return change.is_kronecker ? matrix.up.rows : rows;
}

void merge_change(Device& device, const WeightChange& change, const Matrix& weight,
                  std::int64_t first, std::byte* work) {
  const auto multiplied_out = [&](const FactoredMatrix& matrix) {
    if (!matrix.up) return Matrix();
    const Matrix up = matrix.up.row_range(change.is_kronecker ? 0 : first,
                                          rows_needed(change, matrix, weight.rows));
    if (!matrix.down) return up;
    const Matrix product{work, up.type, up.rows, matrix.down.columns};
    work += product_bytes(matrix, up.rows);
    device.kernels().matmul(
        {.input = up, .weight = matrix.down, .output = product, .weight_is_transposed = true});
    return product;
  };
  device.kernels().merge_delta(
      {.weight = weight,
       .delta = multiplied_out(change.delta),
       .outer = multiplied_out(change.outer),
       .is_kronecker = change.is_kronecker,
       .first_row = static_cast<int>(change.first_row + first),
       .scale = change.scale,
       .strength = change.strength,
       .row_gains = change.row_gains ? change.row_gains.floats() + first : nullptr,
       .column_gains = change.column_gains.floats()});
}

}  // namespace

std::size_t work_bytes_of(std::span<const WeightChange> changes, std::int64_t rows) {
  std::size_t most = 0;
  for (const WeightChange& change : changes) {
    if (change.is_low_rank_sum) continue;
    most = std::max(most, product_bytes(change.delta, rows_needed(change, change.delta, rows)) +
                              product_bytes(change.outer, rows_needed(change, change.outer, rows)));
  }
  return most;
}

void apply_changes(Device& device, std::span<const WeightChange> changes, const Matrix& weight,
                   std::int64_t first, std::byte* work) {
  for (const WeightChange& change : changes) {
    if (!change.is_low_rank_sum) {
      merge_change(device, change, weight, first, work);
      continue;
    }
    device.kernels().matmul({.input = change.delta.up.row_range(first, weight.rows),
                             .weight = change.delta.down,
                             .output = weight,
                             .accumulate = true,
                             .weight_is_transposed = true});
  }
}

}  // namespace sparsp
