#pragma once

#include <optional>

#include "device/device.hpp"

namespace sparsp {

/// Finds the earliest of some numbered places that holds a NaN or an infinity, without making the
/// host wait for each.
class NonFiniteWatch {
 public:
  explicit NonFiniteWatch(Device& device)
      : device_(&device),
        on_device_(device.upload_table(std::array{kNowhere})),
        fetched_(device.allocate_pinned(sizeof kNowhere)) {
    *fetched_.as<std::int32_t>() = kNowhere;
  }

  /// Queues on the compute lane.
  void look_at(const Matrix& values, int place) const {
    device_->kernels().flag_non_finite({values, on_device_.as<std::int32_t>(), place});
  }

  /// `lane` must be behind the looks.
  void fetch(Lane lane) const {
    device_->copy(fetched_.data(), on_device_.data(), sizeof kNowhere, lane);
  }

  /// Once the lane has fetched it.
  [[nodiscard]] std::optional<int> earliest() const {
    const std::int32_t place = *fetched_.as<std::int32_t>();
    return place == kNowhere ? std::nullopt : std::optional(place);
  }

 private:
  static constexpr std::int32_t kNowhere = INT32_MAX;

  Device* device_;
  Buffer on_device_, fetched_;
};

}  // namespace sparsp
