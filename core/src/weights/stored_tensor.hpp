#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/matrix.hpp"

namespace sparsp {

using Shape = std::vector<std::int64_t>;

[[nodiscard]] std::string describe(const Shape& shape);
[[nodiscard]] std::int64_t element_count(const Shape& shape);

/// A tensor as it lies in a mapped file, at any alignment.
struct StoredTensor {
  std::string type;  ///< As safetensors spells it.
  Shape shape;
  std::string_view bytes;

  /// Whether read() understands the type.
  [[nodiscard]] bool is_readable() const;
  /// Converts `count` elements from `first` on, times `factor`, into host memory, on all threads.
  void read(std::int64_t first, std::int64_t count, kernels::DType to, void* out,
            float factor = 1) const;
  /// The largest size of any value.
  [[nodiscard]] float largest() const;
  [[nodiscard]] std::vector<float> floats() const;
};

}  // namespace sparsp
