#pragma once

#include <optional>

#include "sparsp/hub.hpp"
#include "sparsp/pipeline.hpp"
#include "support/numbers.hpp"

namespace sparsp::cli {

/// One line that redraws itself on a terminal. In a log it prints a line now and then instead.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Clears the line, so that what is printed next starts clean.
  ~ProgressBar();

  /// `label` tells one video from another.
  void update(const Progress& progress, const std::string& label = {});
  void update(const PullProgress& progress);
  /// Makes room for a message.
  void clear() const;

 private:
  [[nodiscard]] bool is_due(bool is_new);
  void draw(const std::string& doing, double share, const std::string& detail);

  bool has_drawn_ = false;
  std::optional<PullProgress> first_pulled_;
  bool is_terminal_;
  std::optional<Stage> stage_;
  std::string label_;
  Stopwatch since_print_;
  Stopwatch since_update_;
  double seconds_per_unit_ = 0;
  double weight_ = 0;
};

}  // namespace sparsp::cli
