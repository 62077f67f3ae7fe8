#pragma once

#include <cstddef>
#include <cstdint>

namespace sparsp::kernels {

enum class DType : std::uint8_t {
  f32,
  bf16,
  i8  ///< Only as bytes, and within Int8Rows, which add their scales.
};

[[nodiscard]] constexpr std::size_t size_of(DType type) {
  return type == DType::f32 ? 4 : type == DType::bf16 ? 2 : 1;
}

/// A view of row-major memory on whichever device runs the kernel. An absent operand has no data.
struct Matrix {
  void* data = nullptr;
  DType type = DType::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = columns;  ///< Elements from one row to the next.

  explicit operator bool() const { return data != nullptr; }

  /// The size of a view whose rows are contiguous.
  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(rows * columns) * size_of(type);
  }

  [[nodiscard]] void* at(std::int64_t row, std::int64_t column = 0) const {
    return static_cast<std::byte*>(data) +
           static_cast<std::size_t>(row * stride + column) * size_of(type);
  }

  [[nodiscard]] Matrix row_range(std::int64_t first, std::int64_t count) const {
    return {at(first), type, count, columns, stride};
  }

  [[nodiscard]] Matrix column_range(std::int64_t first, std::int64_t count) const {
    return {at(0, first), type, rows, count, stride};
  }

  /// The same memory from its start, read as contiguous rows of another shape.
  [[nodiscard]] Matrix reshaped(std::int64_t new_rows, std::int64_t new_columns) const {
    return {data, type, new_rows, new_columns};
  }

  [[nodiscard]] float* floats() const { return static_cast<float*>(data); }
};

}  // namespace sparsp::kernels
