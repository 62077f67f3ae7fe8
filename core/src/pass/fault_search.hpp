#pragma once

#include "attention/layer_work.hpp"
#include "device/non_finite_watch.hpp"

namespace sparsp {

/// Finds where in one rank's passes the first NaN or infinity appears. Places rise with time.
class FaultSearch {
 public:
  FaultSearch(Device& device, int layers) : watch_(device), layers_(layers) {}

  /// The same work, with a look at each of its results.
  [[nodiscard]] LayerWork watched(LayerWork work, int pass, int layer) const;
  /// Once the device is idle after this, earliest() holds.
  void fetch() const { watch_.fetch(Lane::compute); }
  [[nodiscard]] std::optional<int> earliest() const { return watch_.earliest(); }

  /// As in "the keys of layer 3".
  [[nodiscard]] static std::string describe(int place, int layers);

 private:
  NonFiniteWatch watch_;
  int layers_;
};

}  // namespace sparsp
