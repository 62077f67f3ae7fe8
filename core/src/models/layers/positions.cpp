#include "models/layers/positions.hpp"

#include <cmath>

#include "support/table.hpp"

namespace sparsp {

std::vector<float> sinusoidal_embedding(double value, int size, double base) {
  const int half = size / 2;
  std::vector<float> waves(size);
  for (int i = 0; i < half; ++i) {
    const double angle = value * std::pow(base, -1.0 * i / half);
    waves[i] = static_cast<float>(std::cos(angle));
    waves[half + i] = static_cast<float>(std::sin(angle));
  }
  return waves;
}

Tensor rotation_table(Device& device, const RankTokens& tokens,
                      const std::array<RotaryAxis, 3>& axes, double base) {
  std::array<Table<float>, 3> turns;
  const Axes extent = tokens.sequence.extent();
  int head_size = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [pairs, start, step] = axes[axis];
    turns[axis] = Table<float>(extent[axis], 2 * std::size_t(pairs));
    head_size += 2 * pairs;
    for (int index = 0; index < extent[axis]; ++index) {
      const std::vector<float> waves = sinusoidal_embedding(start + index * step, 2 * pairs, base);
      for (int i = 0; i < 2 * pairs; ++i) turns[axis][index][i] = waves[i % 2 * pairs + i / 2];
    }
  }
  return device.made(DType::f32, tokens.rows_with_guests(), head_size, [&](std::span<float> table) {
    auto next = table.begin();
    for (std::int64_t row = 0; row < tokens.rows_with_guests(); ++row) {
      const std::optional<Axes> position = tokens.position_of(tokens.token_at(row));
      if (!position) {
        for (int i = 0; i < head_size; ++i) *next++ = i % 2 == 0 ? 1 : 0;
        continue;
      }
      const Axes& at = *position;
      for (int axis = 0; axis < 3; ++axis)
        next = std::ranges::copy(turns[axis][at[axis]], next).out;
    }
  });
}

}  // namespace sparsp
