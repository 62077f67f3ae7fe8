#pragma once

#include "weights/stored_tensor.hpp"

namespace sparsp {

/// A matrix of an adapter, which its file holds whole in `up`, or as `up` times `down`.
struct AdapterMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;  ///< Any past those that the file holds are zeros.
  StoredTensor up;
  std::optional<StoredTensor> down;
  /// A convolution's Tucker core, [rank, rank, kernel...], which stands between the two.
  std::optional<StoredTensor> core;
  bool is_up_transposed = false;

  [[nodiscard]] std::int64_t rank() const { return down ? down->shape[0] : 0; }
  /// The width of `up_rows`.
  [[nodiscard]] std::int64_t up_columns() const { return down ? rank() : columns; }
  /// `count` rows from `first` on, where row 0 follows the last.
  [[nodiscard]] std::vector<float> up_rows(std::int64_t first, std::int64_t count) const;
  /// [rank, columns], with the core multiplied in. Empty for a whole matrix.
  [[nodiscard]] std::vector<float> down_rows() const;
};

/// DoRA's lengths, to which the rows or the input channels of a changed weight are scaled.
struct Magnitudes {
  StoredTensor lengths;
  bool is_by_row = true;
};

/// What an adapter does to one of its layers, in the terms of kernels::MergeDelta.
struct LayerChange {
  AdapterMatrix delta;
  std::optional<AdapterMatrix> outer;  ///< The other factor of a LoHa or a LoKr.
  bool is_kronecker = false;
  std::optional<Magnitudes> magnitudes;
  double scale = 1;
  double strength = 1;
  /// The model's tensors that the layer covers: several, if the trainer had them fused.
  std::vector<std::string> tensors;

  [[nodiscard]] std::int64_t rows() const {
    return delta.rows * (outer && is_kronecker ? outer->rows : 1);
  }
  [[nodiscard]] std::int64_t columns() const {
    return delta.columns * (outer && is_kronecker ? outer->columns : 1);
  }
  /// Whether it only adds `factor` times `delta`.
  [[nodiscard]] bool is_sum() const { return !outer && !magnitudes; }
  [[nodiscard]] float factor() const { return static_cast<float>(scale * strength); }
};

/// One tensor's share of a layer's change: the rows from `first_row` on, where row 0 follows the
/// last.
struct TensorChange {
  std::shared_ptr<const LayerChange> layer;
  std::int64_t first_row = 0;
};

}  // namespace sparsp
