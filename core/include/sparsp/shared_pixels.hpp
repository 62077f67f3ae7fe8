#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "sparsp/abi.hpp"
#include "sparsp/frame.hpp"

namespace sparsp {

/// What a Vulkan device exports so that CUDA can write frames to it: opaque file descriptors for a
/// dedicated buffer and a timeline semaphore.
struct ExportedBuffer {
  std::array<std::uint8_t, 16> device_uuid{};
  int memory_descriptor = -1;
  std::size_t memory_bytes = 0;
  int semaphore_descriptor = -1;
};

/// Such a buffer, as CUDA sees it. One thread uses it at a time.
class SPARSP_API SharedPixels {
 public:
  /// Null if that CUDA card is not the exporting device, or cannot import from it.
  /// The descriptors stay the caller's.
  [[nodiscard]] static std::unique_ptr<SharedPixels> open(const ExportedBuffer& buffer, int card);

  SharedPixels() = default;
  SharedPixels(const SharedPixels&) = delete;
  SharedPixels& operator=(const SharedPixels&) = delete;
  virtual ~SharedPixels() = default;

  /// Queues a copy of the frame as opaque RGBA at `offset`, which is a multiple of 4, and then a
  /// signal of `value`. Throws InvalidArgument unless the frame is on that card, and fits.
  virtual void write(const Frame& frame, std::size_t offset, std::uint64_t value) = 0;
  /// Waits for the copies. Call it before the callback that got the frame returns.
  virtual void finish() = 0;
};

}  // namespace sparsp
