#include "weights/tensor_change.hpp"

#include <algorithm>

namespace sparsp {

std::vector<float> AdapterMatrix::up_rows(std::int64_t first, std::int64_t count) const {
  const std::int64_t width = up_columns();
  const std::int64_t stored_width = element_count(up.shape) / rows;
  const std::vector<float> stored = up.floats();
  std::vector<float> values(count * width);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t row = (first + i) % rows;
    for (std::int64_t j = 0; j < stored_width; ++j)
      values[i * width + j] = stored[is_up_transposed ? j * rows + row : row * stored_width + j];
  }
  return values;
}

std::vector<float> AdapterMatrix::down_rows() const {
  if (!down) return {};
  const std::int64_t size = rank();
  const std::int64_t inputs = down->row_size();
  const std::vector<float> stored = down->floats();
  std::vector<float> values(size * columns);
  if (!core) {
    for (std::int64_t i = 0; i < size; ++i)
      std::copy_n(&stored[i * inputs], inputs, &values[i * columns]);
    return values;
  }
  const std::vector<float> mixes = core->floats();
  const std::int64_t taps = core->row_size() / size;
  for (std::int64_t i = 0; i < size; ++i) {
    for (std::int64_t j = 0; j < size; ++j) {
      for (std::int64_t column = 0; column < inputs * taps; ++column)
        values[i * columns + column] +=
            mixes[(i * size + j) * taps + column % taps] * stored[j * inputs + column / taps];
    }
  }
  return values;
}

}  // namespace sparsp
