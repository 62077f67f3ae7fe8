#pragma once

#include <QWidget>

#include "ui/jobs/job.hpp"

class QVBoxLayout;

namespace sparsp::ui {

/// Shows and edits a job's LoRAs.
class LoraList : public QWidget {
 public:
  LoraList(std::vector<Lora>& loras, std::function<void()> on_change);

  void show_settings();
  /// As the model has them, with a strength for each expert.
  void show_applied(const std::vector<Lora>& applied);

 private:
  void add_row(std::size_t index);

  std::vector<Lora>& loras_;
  std::function<void()> on_change_;
  QVBoxLayout* rows_;
  std::vector<Lora> applied_;
  std::vector<Lora> shown_;
};

}  // namespace sparsp::ui
