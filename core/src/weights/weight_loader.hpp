#pragma once

#include <array>
#include <functional>
#include <set>

#include "weights/checkpoint.hpp"
#include "weights/weight.hpp"

namespace sparsp {

/// For each row and column of a loaded matrix, the stored one that it takes, or -1 for zeros.
/// An empty list keeps them as they are.
struct Rearrangement {
  std::vector<int> rows;
  std::vector<int> columns;

  [[nodiscard]] bool is_empty() const { return rows.empty() && columns.empty(); }
};

/// What a part of a model takes on a device.
struct WeightSize {
  std::int64_t values = 0;
  std::int64_t packed_values = 0;  ///< Those that stay quantised...
  std::int64_t packed_bytes = 0;   ///< ...and what they take.
  std::int64_t largest_packed_values = 0;
  std::size_t scratch_bytes = 0;  ///< Known only once they are loaded.

  [[nodiscard]] std::int64_t bytes(int element_bytes) const {
    return (values - packed_values + largest_packed_values) * element_bytes + packed_bytes;
  }
};

/// Brings a checkpoint's tensors to a device, with its LoRAs added. Without a device it only checks
/// names and shapes and returns empty tensors, so one list of requests both validates a model and
/// loads it.
class WeightLoader {
 public:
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
                              const Rearrangement& order = {});
  [[nodiscard]] Tensor vector(const std::string& name, std::int64_t size) {
    return matrix(name, {size}, DType::f32);
  }
  [[nodiscard]] Weight weight(const std::string& name, const Shape& shape, DType type,
                              const Rearrangement& order = {});
  /// A matrix that no file holds, in the model's type.
  [[nodiscard]] Tensor made(std::int64_t rows, std::int64_t columns,
                            const std::function<void(std::span<float> zeros)>& write);
  /// For tensors that are used on the host.
  const StoredTensor& stored(const std::string& name, const Shape& shape);

  /// Of what has been asked for so far.
  [[nodiscard]] const WeightSize& size() const { return size_; }
  /// Refuses a checkpoint with tensors that nothing asked for, unless their names hold one of the
  /// `ignored` parts.
  void require_all_used(std::initializer_list<std::string_view> ignored = {}) const;

 private:
  struct Bounce {
    Buffer pinned;
    std::unique_ptr<Event> sent;
  };

  [[nodiscard]] Weight packed(const std::string& name, const StoredTensor& source, DType type);
  [[nodiscard]] Weight narrowed(const std::string& name, const StoredTensor& source);
  [[nodiscard]] LowRankChange upload_change(const std::string& name, const Matrix& weight);
  void read_into(const StoredTensor& source, const Matrix& to, float factor = 1);
  /// `read(first, count, out)` gives the bytes.
  void stream(void* to, std::size_t bytes,
              const std::function<void(std::size_t, std::size_t, void*)>& read);

  const Checkpoint* checkpoint_ = nullptr;
  Device* device_ = nullptr;
  DType type_ = DType::f32;
  Fill fill_;
  std::function<void()> before_each_;
  std::set<std::string> used_;
  WeightSize size_;
  std::array<Bounce, 2> bounces_;
  std::size_t next_bounce_ = 0;
};

}  // namespace sparsp
