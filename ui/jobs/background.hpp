#pragma once

#include <QString>
#include <functional>
#include <future>
#include <optional>
#include <utility>

namespace sparsp::ui {

/// Runs one task at a time off the window's thread. A newer task replaces one that has not started,
/// and makes the result of a running one stale.
template <typename Result>
class Background {
 public:
  struct Outcome {
    Result result{};
    QString error;  ///< What the task threw, if it did.
  };

  void start(std::function<Result()> task) {
    next_ = std::move(task);
    if (!running_.valid()) launch();
  }

  [[nodiscard]] bool is_busy() const { return running_.valid(); }

  /// Until the running task has ended.
  void wait() const {
    if (is_busy()) running_.wait();
  }

  /// The newest task's outcome, once.
  [[nodiscard]] std::optional<Outcome> poll() {
    if (!running_.valid() ||
        running_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return std::nullopt;
    Outcome outcome = running_.get();
    if (!next_) return outcome;
    launch();
    return std::nullopt;
  }

 private:
  void launch() {
    running_ = std::async(std::launch::async, [task = std::exchange(next_, {})]() -> Outcome {
      try {
        return {task(), {}};
      } catch (const std::exception& error) {
        return {{}, QString::fromUtf8(error.what())};
      }
    });
  }

  std::function<Result()> next_;
  std::future<Outcome> running_;
};

}  // namespace sparsp::ui
