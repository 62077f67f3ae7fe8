#pragma once

#include "device/device.hpp"

namespace sparsp {

/// A sum of LoRAs' products, on a device.
struct LowRankChange {
  Tensor up;    ///< [outputs, rank]
  Tensor down;  ///< [rank, inputs]

  /// `weight` holds the rows from `first` on.
  void add_to(Device& device, const Matrix& weight, std::int64_t first) const {
    if (!up) return;
    device.kernels().matmul({.input = up.row_range(first, weight.rows),
                             .weight = down,
                             .output = weight,
                             .accumulate = true,
                             .weight_is_transposed = true});
  }
};

/// The weight of a linear layer, which may stay as small as its file has it until it is used.
struct Weight {
  /// Without data while `blocks` holds the values.
  Tensor values;
  float scale = 1;  ///< Of the values or the blocks.
  const std::byte* blocks = nullptr;
  kernels::Encoding encoding{};
  Buffer block_memory;  ///< Empty on the CPU, which reads the mapped file.
  LowRankChange change;

  /// Rows that a product can take, with the scale that it must apply. They may lie in the device's
  /// scratch, and then last until the next call.
  [[nodiscard]] std::pair<Matrix, float> rows(Device& device, std::int64_t first,
                                              std::int64_t count) const {
    if (blocks == nullptr) return {values.row_range(first, count), scale};
    const Matrix unpacked = device.fit(device.scratch(), values.type, count, values.columns);
    device.kernels().unpack(
        {blocks + layout_of(encoding).bytes_of(first * values.columns), encoding, scale, unpacked});
    change.add_to(device, unpacked, first);
    return {unpacked, 1};
  }
};

}  // namespace sparsp
