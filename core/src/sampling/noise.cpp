#include "sampling/noise.hpp"

#include <array>
#include <cmath>
#include <numbers>
#include <random>
#include <stdexcept>

namespace sparsp {

std::vector<float> normal_noise(std::uint64_t seed, std::size_t count, int earlier) {
  constexpr std::size_t kBatch = 16;
  if (count < kBatch) throw std::logic_error("PyTorch draws fewer than 16 values in another way");
  std::mt19937 engine(static_cast<std::uint32_t>(seed));  // PyTorch drops the upper half too
  engine.discard(earlier * (count + (count % kBatch != 0 ? kBatch : 0)));
  std::vector<float> values(count);

  // Box-Muller over sixteen uniform draws, pairing each with the one eight places on.
  const auto fill_batch = [&](std::size_t first) {
    std::array<float, kBatch> uniform{};
    for (float& value : uniform) value = static_cast<float>(engine() & 0xFFFFFFU) * 0x1p-24F;
    for (std::size_t i = 0; i < kBatch / 2; ++i) {
      const float radius = std::sqrt(-2 * std::log(1 - uniform[i]));
      const float angle = 2 * std::numbers::pi_v<float> * uniform[i + kBatch / 2];
      values[first + i] = radius * std::cos(angle);
      values[first + i + kBatch / 2] = radius * std::sin(angle);
    }
  };
  for (std::size_t first = 0; first + kBatch <= count; first += kBatch) fill_batch(first);
  if (count % kBatch != 0) {
    engine.discard(count % kBatch);
    fill_batch(count - kBatch);
  }
  return values;
}

}  // namespace sparsp
