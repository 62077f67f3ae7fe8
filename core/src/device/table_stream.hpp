#pragma once

#include <array>
#include <span>
#include <vector>

#include "device/device.hpp"

namespace sparsp {

/// Sends small host arrays to a device in compute order, without waiting for the device.
class TableStream {
 public:
  explicit TableStream(Device& device) : device_(device) {}

  /// After this, tables of up to `bytes` in all allocate nothing.
  void reserve(std::size_t bytes);
  /// The device address of each table. They replace the tables of the call before.
  [[nodiscard]] std::vector<void*> send(std::initializer_list<std::span<const std::byte>> tables);

 private:
  struct Slot {
    Buffer pinned;
    std::unique_ptr<Event> sent;
  };

  Device& device_;
  std::array<Slot, 3> slots_;
  std::size_t next_ = 0;
  Buffer resident_;
};

template <typename Container>
[[nodiscard]] std::span<const std::byte> bytes_of(const Container& values) {
  return std::as_bytes(std::span(values));
}

}  // namespace sparsp
