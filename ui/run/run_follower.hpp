#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "sparsp/recording.hpp"
#include "ui/run/run_summary.hpp"

namespace sparsp::ui {

/// Reads a recording on a thread of its own, and goes on reading for as long as it grows.
/// The file need not exist yet. Hold lock() while calling anything but changes().
class RunFollower {
 public:
  explicit RunFollower(std::filesystem::path path);

  [[nodiscard]] std::unique_lock<std::mutex> lock() const { return std::unique_lock(mutex_); }
  /// Rises whenever there is something new.
  [[nodiscard]] int changes() const { return changes_; }

  [[nodiscard]] const RunSummary& summary() const { return summary_; }
  [[nodiscard]] bool is_complete() const { return reader_ && reader_->is_complete(); }
  [[nodiscard]] const std::string& error() const { return error_; }
  /// Null where none was recorded.
  [[nodiscard]] std::shared_ptr<const LayerPlan> plan_at(int step, int layer);

 private:
  /// False if there was nothing to read.
  bool read_some();

  std::filesystem::path path_;
  mutable std::mutex mutex_;
  std::unique_ptr<RecordingReader> reader_;
  RunSummary summary_;
  std::string error_;
  std::atomic<int> changes_{0};
  std::jthread thread_;
};

}  // namespace sparsp::ui
