#include "ui/jobs/frame_mailbox.hpp"

#include <utility>

namespace sparsp::ui {

void FrameMailbox::offer(const std::optional<ExportedBuffer>& buffer) {
  const std::scoped_lock lock(mutex_);
  buffer_ = buffer;
  card_ = -1;
  pixels_.reset();
  latest_ = {};
}

bool FrameMailbox::post(const Frame& frame) {
  std::unique_lock lock(mutex_);
  if (!buffer_ || frame.card < 0 || std::size_t{4} * frame.width * frame.height > kSlotBytes)
    return false;
  if (std::exchange(card_, frame.card) != frame.card) pixels_ = SharedPixels::open(*buffer_, card_);
  const std::shared_ptr<SharedPixels> pixels = pixels_;
  if (!pixels) return false;
  const Delivery next{{frame.width, frame.height}, kSlotBytes - held_offset_, latest_.signal + 1};
  pixels->write(frame, next.offset, next.signal);
  latest_ = next;
  lock.unlock();
  pixels->finish();
  return true;
}

std::optional<FrameMailbox::Delivery> FrameMailbox::take(QSize size) {
  const std::scoped_lock lock(mutex_);
  if (latest_.size != size) return std::nullopt;
  held_offset_ = latest_.offset;
  return latest_;
}

}  // namespace sparsp::ui
