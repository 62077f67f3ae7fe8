#pragma once

#include "models/architecture.hpp"

namespace sparsp {

/// `size` values: the cosines of `value` at falling frequencies, and then the sines.
[[nodiscard]] std::vector<float> sinusoidal_embedding(double value, int size, double base = 10000);

/// How one axis of the grid turns its share of a head's pairs.
struct RotaryAxis {
  int pairs = 0;
  double start = 0;  ///< The position of the first token...
  double step = 1;   ///< ...and from each to the next.
};

/// [row][pair][cosine, sine] in fp32. Tokens without a position do not turn.
[[nodiscard]] Tensor rotation_table(Device& device, const RankTokens& tokens,
                                    const std::array<RotaryAxis, 3>& axes, double base);

}  // namespace sparsp
