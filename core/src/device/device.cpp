#include "device/device.hpp"

#include <algorithm>

#include "kernels/bfloat16.hpp"

namespace sparsp {

using kernels::Bfloat16;

Buffer Device::allocate(std::size_t bytes) {
  // Never null, because a null operand means an absent one.
  auto memory = std::make_shared<Buffer>(allocate_uncounted(std::max<std::size_t>(bytes, 1)));
  const std::size_t now = memory_use_->now += bytes;
  memory_use_->peak = std::max(memory_use_->peak.load(), now);
  return {memory->data(), bytes, [memory, use = memory_use_, bytes](void*) mutable {
            memory.reset();
            use->now -= bytes;
          }};
}

Tensor Device::tensor(DType type, std::int64_t rows, std::int64_t columns) {
  Tensor result{{nullptr, type, rows, columns}, {}};
  result.storage = allocate(result.bytes());
  result.data = result.storage.data();
  return result;
}

Tensor Device::zeros(DType type, std::int64_t rows, std::int64_t columns) {
  Tensor result = tensor(type, rows, columns);
  clear(result.data, result.bytes());
  return result;
}

Tensor Device::upload(std::span<const float> values, std::int64_t columns, DType type) {
  Tensor result = tensor(type, std::ssize(values) / columns, columns);
  write(values, result);
  return result;
}

void Device::write(std::span<const float> values, const Matrix& contiguous) {
  if (contiguous.type == DType::f32) {
    copy(contiguous.data, values.data(), contiguous.bytes(), Lane::compute);
  } else {
    const std::vector<Bfloat16> rounded(values.begin(), values.end());
    copy(contiguous.data, rounded.data(), contiguous.bytes(), Lane::compute);
  }
}

std::vector<float> Device::download(const Matrix& matrix) {
  std::vector<float> values(matrix.rows * matrix.columns);
  if (matrix.type == DType::f32) {
    copy(values.data(), matrix.data, matrix.bytes(), Lane::compute);
  } else {
    std::vector<Bfloat16> stored(values.size());
    copy(stored.data(), matrix.data, matrix.bytes(), Lane::compute);
    std::ranges::transform(stored, values.begin(), [](Bfloat16 x) { return float(x); });
  }
  return values;
}

}  // namespace sparsp
