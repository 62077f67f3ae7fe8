#include "models/encoders/halves_rotation.hpp"

#include <cmath>

namespace sparsp {

HalvesRotation::HalvesRotation(Device& device, std::int64_t tokens, int head_size,
                               const std::function<double(std::int64_t, int)>& angle_of)
    : device_(device),
      products_(device.tensor(DType::f32, tokens, 2 * std::int64_t{head_size})),
      minus_one_(device.upload(std::vector(head_size / 2, -1.0F), head_size / 2, DType::f32)) {
  waves_ = device.made(DType::f32, tokens, head_size, [&](std::span<float> waves) {
    for (std::int64_t token = 0; token < tokens; ++token) {
      for (int pair = 0; pair < head_size / 2; ++pair) {
        const double angle = angle_of(token, pair);
        waves[token * head_size + pair] = static_cast<float>(std::cos(angle));
        waves[token * head_size + head_size / 2 + pair] = static_cast<float>(std::sin(angle));
      }
    }
  });
}

void HalvesRotation::apply(const Matrix& heads) const {
  using kernels::Operation;
  kernels::Kernels& ops = device_.kernels();
  const std::int64_t half = waves_.columns / 2;
  const auto part = [&](const Matrix& matrix, std::int64_t index) {
    return matrix.column_range(index * half, half);
  };
  for (std::int64_t first = 0; first < heads.columns / half; first += 2) {
    // x cos, x sin, y cos and y sin
    for (int i = 0; i < 4; ++i)
      ops.elementwise({Operation::multiply, part(heads, first + i / 2), part(waves_, i % 2),
                       part(products_, i)});
    ops.elementwise({Operation::multiply, part(products_, 3), minus_one_, part(products_, 3)});
    ops.elementwise({Operation::add, part(products_, 0), part(products_, 3), part(heads, first)});
    ops.elementwise(
        {Operation::add, part(products_, 1), part(products_, 2), part(heads, first + 1)});
  }
}

}  // namespace sparsp
