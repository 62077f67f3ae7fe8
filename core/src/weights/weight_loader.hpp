#pragma once

#include <array>
#include <functional>
#include <set>

#include "device/device.hpp"
#include "weights/checkpoint.hpp"

namespace sparsp {

/// Brings a checkpoint's tensors to a device. Without a device it only checks names and shapes and
/// returns empty tensors, so one list of requests both validates a model and loads it.
class WeightLoader {
 public:
  /// Changes a tensor's values, or their order, on the way. It may add whole rows.
  using Rearrange = std::function<std::vector<float>(std::vector<float>)>;
  using Fill = std::function<void(const Matrix&)>;

  explicit WeightLoader(const Checkpoint& checkpoint) : checkpoint_(&checkpoint) {}
  /// Reads no file: `fill` makes up each tensor, for measuring speed.
  WeightLoader(Device& device, DType type, Fill fill)
      : device_(&device), type_(type), fill_(std::move(fill)) {}
  /// `before_each` is called before every tensor, and may throw to stop the loading.
  WeightLoader(
      const Checkpoint& checkpoint, Device& device, DType type,
      std::function<void()> before_each = [] {});

  /// The type that the model computes in.
  [[nodiscard]] DType type() const { return type_; }

  /// A matrix with one row for each index of the first dimension, or one row for a vector.
  [[nodiscard]] Tensor matrix(const std::string& name, const Shape& shape, DType type,
                              const Rearrange& rearrange = {});
  /// What matrix() divides the tensor by to fit it into `type`.
  [[nodiscard]] float scale_of(const std::string& name, const Shape& shape, DType type);
  /// For tensors that are used on the host.
  const StoredTensor& stored(const std::string& name, const Shape& shape);

  /// Refuses a checkpoint with tensors that nothing asked for, outside the `ignored` prefixes.
  /// Returns the number of values that were asked for.
  [[nodiscard]] std::int64_t require_all_used(
      std::initializer_list<std::string_view> ignored = {}) const;

 private:
  struct Bounce {
    Buffer pinned;
    std::unique_ptr<Event> sent;
  };

  void stream_to_device(const StoredTensor& stored, const Matrix& to, float factor);

  const Checkpoint* checkpoint_ = nullptr;
  Device* device_ = nullptr;
  DType type_ = DType::f32;
  Fill fill_;
  std::function<void()> before_each_;
  std::set<std::string> used_;
  std::pair<std::string, float> latest_scale_;
  std::array<Bounce, 2> bounces_;
  std::size_t next_bounce_ = 0;
};

}  // namespace sparsp
