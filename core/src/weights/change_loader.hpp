#pragma once

#include "weights/uploader.hpp"
#include "weights/weight_change.hpp"
#include "weights/weight_set.hpp"

namespace sparsp {

/// Brings the changes that adapters make to a checkpoint's tensors to a device.
class ChangeLoader {
 public:
  ChangeLoader(const WeightSet& weights, Device& device, Uploader& uploader)
      : weights_(weights), device_(device), uploader_(uploader) {}

  /// For a weight of this type and shape. LoRAs that follow each other become one change.
  [[nodiscard]] std::vector<WeightChange> load(std::span<const TensorChange> changes,
                                               const Matrix& weight);
  /// Changes the weight for good, and waits until that is done.
  void merge(std::span<const TensorChange> changes, const Matrix& weight);

 private:
  [[nodiscard]] WeightChange load_low_rank_sum(std::span<const TensorChange> changes,
                                               const Matrix& weight);
  /// Without DoRA's gains.
  [[nodiscard]] WeightChange load_delta(const TensorChange& change, const Matrix& weight);
  [[nodiscard]] FactoredMatrix load_rows(const AdapterMatrix& matrix, DType type,
                                         std::int64_t first, std::int64_t count);
  /// For each of the layer's rows or columns, its stored length over the one that it has.
  [[nodiscard]] const std::vector<float>& dora_gains(const LayerChange& layer,
                                                     const Magnitudes& magnitudes);
  /// Of each row or column of the tensor, once the changes are made.
  [[nodiscard]] std::vector<float> squared_norms(const StoredTensor& source,
                                                 std::span<const WeightChange> changes,
                                                 bool by_row);

  const WeightSet& weights_;
  Device& device_;
  Uploader& uploader_;
  std::map<const LayerChange*, std::vector<float>> gains_;
};

}  // namespace sparsp
