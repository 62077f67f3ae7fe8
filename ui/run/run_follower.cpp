#include "ui/run/run_follower.hpp"

namespace sparsp::ui {

RunFollower::RunFollower(std::filesystem::path path)
    : path_(std::move(path)), thread_([this](const std::stop_token& stop) {
        for (bool is_over = false; !is_over && !stop.stop_requested();) {
          std::unique_lock held = lock();
          const bool has_read = read_some();
          is_over = is_complete() || !error_.empty();
          if (has_read || is_over) ++changes_;
          held.unlock();
          // Even between parts, so that the window gets the lock.
          std::this_thread::sleep_for(std::chrono::milliseconds(has_read ? 1 : 40));
        }
      }) {}

bool RunFollower::read_some() {
  try {
    std::error_code missing;
    if (!reader_ && !std::filesystem::exists(path_, missing)) return false;
    if (!reader_) reader_ = std::make_unique<RecordingReader>(path_);
    const Telemetry events = reader_->read();
    summary_.add(events);
    return !events.is_empty();
  } catch (const std::exception& error) {
    error_ = error.what();
    return false;
  }
}

std::shared_ptr<const LayerPlan> RunFollower::plan_at(int step, int layer) {
  try {
    return reader_ ? reader_->plan_at(step, layer) : nullptr;
  } catch (const std::exception& error) {
    error_ = error.what();
    return nullptr;
  }
}

}  // namespace sparsp::ui
