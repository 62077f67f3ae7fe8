#pragma once

#include <array>

#include "device/device.hpp"

namespace sparsp::h3 {

/// H3 turns value i of a head with value i + 3 * pairs, and leaves its last values alone.
struct Rotary {
  using Position = std::array<double, 3>;

  [[nodiscard]] int pair_distance() const { return 3 * pairs; }
  /// Makes neighbours of the pairs: for each value of a head, the model's.
  [[nodiscard]] std::vector<int> order() const;
  /// As HeadRows::rotation.
  [[nodiscard]] Tensor table(Device& device, std::int64_t rows,
                             const std::function<Position(std::int64_t row)>& position_of) const;

  int head_size = 0;
  int pairs = 0;  ///< For each of the three axes.
  double base = 0;
};

}  // namespace sparsp::h3
