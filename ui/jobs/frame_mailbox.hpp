#pragma once

#include <QSize>
#include <mutex>

#include "sparsp/shared_pixels.hpp"

namespace sparsp::ui {

/// Takes the latest frame from the engine's card to the viewport, where both are one device.
/// The shared buffer has two slots. The viewport holds one, and the engine overwrites the other as
/// often as it likes, so neither waits for the other.
class FrameMailbox {
 public:
  static constexpr std::size_t kSlotBytes = std::size_t{4} * 1920 * 1088;

  struct Delivery {
    QSize size;
    std::size_t offset = 0;
    std::uint64_t signal = 0;  ///< The semaphore's value once the pixels are there.
  };

  /// The descriptors must stay open until the next call. No buffer ends the sharing.
  void offer(const std::optional<ExportedBuffer>& buffer);
  /// From the engine. False if the frame has to be uploaded instead.
  [[nodiscard]] bool post(const Frame& frame);
  /// The latest frame, if it has this size. It frees the slot of the call before.
  [[nodiscard]] std::optional<Delivery> take(QSize size);

 private:
  std::mutex mutex_;
  std::optional<ExportedBuffer> buffer_;
  int card_ = -1;  ///< The last that `pixels_` was tried for.
  std::shared_ptr<SharedPixels> pixels_;
  Delivery latest_;
  std::size_t held_offset_ = 0;
};

}  // namespace sparsp::ui
