#pragma once

#include <array>
#include <functional>

#include "device/device.hpp"
#include "weights/stored_tensor.hpp"

namespace sparsp {

/// Brings tensors from their mapped files to a device, on its compute lane.
class Uploader {
 public:
  explicit Uploader(Device& device);

  /// Fills `to` with the values after the `skipped` ones.
  void read_into(const StoredTensor& source, const Matrix& to, std::int64_t skipped = 0);
  /// Copies the bytes as they are.
  void copy_into(const StoredTensor& source, void* to);

 private:
  struct Bounce {
    Buffer pinned;
    std::unique_ptr<Event> sent;
  };

  /// `read(first, count, out)` gives the bytes.
  void upload(void* to, std::size_t bytes,
              const std::function<void(std::size_t, std::size_t, void*)>& read);

  Device& device_;
  std::array<Bounce, 2> bounces_;
  std::size_t next_bounce_ = 0;
};

}  // namespace sparsp
