#pragma once

#include "device/device.hpp"

namespace sparsp {

/// Turns value i of each head with value i + head_size / 2.
class HalvesRotation {
 public:
  HalvesRotation(Device& device, std::int64_t tokens, int head_size,
                 const std::function<double(std::int64_t token, int pair)>& angle_of);

  void apply(const Matrix& heads) const;

 private:
  Device& device_;
  Tensor waves_, products_, minus_one_;
};

}  // namespace sparsp
