#pragma once

#include "weights/stored_tensor.hpp"
#include "weights/weight_change.hpp"

namespace sparsp {

/// In place of a layer, for a weight that is used once for each video.
constexpr int kBeforeSteps = -1;

/// A weight that stays on the host, and comes to a device with the rest of its layer.
struct StreamedWeight {
  StoredTensor source;
  std::optional<DType> type;  ///< What it becomes on the way, unless it travels quantised.
  int layer = kBeforeSteps;
  std::size_t offset = 0;  ///< Among its layer's bytes.
  /// Set if `source` is no file's, but was converted to 8 bits. A dry run has no memory behind it.
  std::optional<std::shared_ptr<std::byte>> converted;

  [[nodiscard]] std::size_t bytes() const {
    return type ? element_count(source.shape) * size_of(*type) : source.bytes.size();
  }
  void read(std::byte* out) const;
};

struct StreamedLayer {
  std::vector<StreamedWeight> weights;
  std::size_t bytes = 0;
};

/// Where the streamed weights of one layer lie on a device.
struct ArrivedLayer {
  int layer = -1;
  std::byte* data = nullptr;
};
using ArrivedLayers = std::array<ArrivedLayer, 2>;

/// What one rank needs to use weights that are quantised, adapted or streamed.
struct WeightWorkspace {
  Buffer scratch;                          ///< For one unpacked or changed weight at a time.
  const ArrivedLayers* arrived = nullptr;  ///< Those that the compute lane may use.
};

/// Where a layer runs. A bare device does for weights that were loaded plain.
struct Context {
  Context(Device& own_device) : device(own_device) {}
  Context(Device& own_device, WeightWorkspace& own_workspace)
      : device(own_device), workspace(&own_workspace) {}

  Device& device;
  WeightWorkspace* workspace = nullptr;
};

/// The weight of a linear layer. It may stay as small as its file has it, or in that file, until it
/// is used.
struct Weight {
  Tensor values;                              ///< Without data if it is quantised or streamed.
  float scale = 1;                            ///< Of the blocks.
  std::optional<kernels::Encoding> encoding;  ///< Set if it is quantised.
  Tensor row_scales;                          ///< One row of fp32, if it has a scale for each row.
  int rotation_group = 1;  ///< Above 1 if its blocks are rotated, as kernels::Unpack has it.
  const std::byte* blocks = nullptr;
  Buffer block_memory;  ///< Empty on the CPU, which reads the mapped file.
  std::optional<StreamedWeight> streamed;
  std::vector<WeightChange> changes;  ///< Those that have yet to be made.

  /// Rows that a product can take. They may lie in the workspace's scratch, and then last until the
  /// next call.
  [[nodiscard]] Matrix rows(const Context& context, std::int64_t first, std::int64_t count) const;
  /// The same for a weight whose values are 8-bit integers.
  [[nodiscard]] kernels::Int8Rows int8_rows(const Context& context, std::int64_t first,
                                            std::int64_t count) const;
  [[nodiscard]] bool needs_scratch() const {
    return encoding || !changes.empty() || (streamed && streamed->layer == kBeforeSteps);
  }
  /// What `rows` then takes of it for `count` rows.
  [[nodiscard]] std::size_t scratch_bytes(std::int64_t count) const;
};

}  // namespace sparsp
