#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/encodings.hpp"
#include "kernels/matrix.hpp"

namespace sparsp {

using Shape = std::vector<std::int64_t>;

[[nodiscard]] std::string describe(const Shape& shape);
[[nodiscard]] std::int64_t element_count(const Shape& shape);
/// Nothing for a shape with a negative size, or with more values than any file could hold.
[[nodiscard]] std::optional<std::int64_t> checked_element_count(const Shape& shape);

/// What NVFP4's 4-bit values are multiplied by, beside the tensor's own scale.
struct Nvfp4Scales {
  std::string_view blocks;     ///< An e4m3 for each 16 values, in cuBLAS's tiles.
  std::vector<float> columns;  ///< AWQ's, or empty.
};

/// A tensor as it lies in a mapped file, at any alignment.
struct StoredTensor {
  std::string type;  ///< As safetensors or GGUF spells it.
  Shape shape;
  std::string_view bytes;
  float scale = 1;  ///< What the stored values are to be multiplied by.
  /// If set, a further factor for each index of the first dimension.
  std::shared_ptr<const std::vector<float>> row_scales;
  int rotation_group = 1;  ///< Above 1 for ConvRot, as kernels::Unpack has it.
  /// Set for the type "NVFP4", which only the host unpacks. Its encoding is what it becomes.
  std::shared_ptr<const Nvfp4Scales> nvfp4;
  std::int64_t first_row = 0;  ///< Among those scales.

  /// Whether its values can only be restored a row at a time.
  [[nodiscard]] bool is_row_wise() const { return row_scales || rotation_group > 1 || nvfp4; }
  [[nodiscard]] bool is_readable() const;
  /// Throws InvalidArgument unless the tensor is readable, as do the functions below.
  [[nodiscard]] kernels::Encoding encoding() const;
  /// Whether it is a quantised matrix that kernels::Unpack takes on every device.
  [[nodiscard]] bool can_be_unpacked() const;
  /// Converts `count` elements from `first` on into host memory, on all threads.
  void read(std::int64_t first, std::int64_t count, kernels::DType to, void* out) const;
  /// Copies `count` of its bytes as they are, likewise.
  void copy(std::size_t first, std::size_t count, void* out) const;
  /// The values for one index of the first dimension.
  [[nodiscard]] std::int64_t row_size() const;
  /// A slice of the first dimension, which must start and end on whole blocks.
  [[nodiscard]] StoredTensor row_range(std::int64_t first, std::int64_t count) const;
  [[nodiscard]] bool is_finite() const;
  [[nodiscard]] std::vector<float> floats() const;
  /// The listed rows of a table, one after another.
  [[nodiscard]] std::vector<float> rows(std::span<const int> indices) const;
};

}  // namespace sparsp
