#include "models/h3/positions.hpp"

#include <map>

#include "models/layers/positions.hpp"

namespace sparsp::h3 {

std::vector<int> Rotary::order() const {
  std::vector<int> places(head_size);
  for (int i = 0; i < head_size; ++i) places[i] = i < 6 * pairs ? i % 2 * 3 * pairs + i / 2 : i;
  return places;
}

Tensor Rotary::table(Device& device, std::int64_t rows,
                     const std::function<Position(std::int64_t)>& position_of) const {
  return device.made(DType::f32, rows, head_size, [&](std::span<float> turns) {
    std::map<double, std::vector<float>> known;
    auto next = turns.begin();
    for (std::int64_t row = 0; row < rows; ++row) {
      for (const double along : position_of(row)) {
        std::vector<float>& waves = known[along];
        if (waves.empty()) waves = sinusoidal_embedding(along, 2 * pairs, base);
        for (int i = 0; i < 2 * pairs; ++i) *next++ = waves[i % 2 * pairs + i / 2];
      }
      for (int i = 6 * pairs; i < head_size; ++i) *next++ = i % 2 == 0 ? 1 : 0;
    }
  });
}

}  // namespace sparsp::h3
