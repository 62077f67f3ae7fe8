#pragma once

#include "device/device.hpp"

namespace sparsp {

/// A matrix on a device, held whole in `up` or as `up` times `down`.
struct FactoredMatrix {
  Tensor up;    ///< [outputs, rank]
  Tensor down;  ///< [rank, inputs]
};

/// What an adapter does to a weight, on a device. It stays in factors, which are far smaller than
/// the weight, so that the weight can stay quantised or streamed. The terms are those of
/// kernels::MergeDelta.
struct WeightChange {
  FactoredMatrix delta;
  /// If set, `delta` is a sum of LoRAs with their scales folded in, and the rest is unused.
  bool is_low_rank_sum = false;
  FactoredMatrix outer;
  bool is_kronecker = false;
  std::int64_t first_row = 0;
  float scale = 1;
  float strength = 1;
  Tensor row_gains;
  Tensor column_gains;
};

/// The room that `apply_changes` needs for this many of the weight's rows.
[[nodiscard]] std::size_t work_bytes_of(std::span<const WeightChange> changes, std::int64_t rows);

/// `weight` holds the rows from `first` on.
void apply_changes(Device& device, std::span<const WeightChange> changes, const Matrix& weight,
                   std::int64_t first, std::byte* work);

/// What keeps the matrices that share a buffer as aligned as buffers of their own.
constexpr std::size_t kMatrixAlignment = 256;

}  // namespace sparsp
