#pragma once

#include <QWidget>

#include "ui/jobs/job.hpp"

class QLabel;
class QVBoxLayout;

namespace sparsp::ui {

/// Shows and edits a job's start image and LoRAs.
class Attachments : public QWidget {
 public:
  Attachments(RunSettings& settings, std::function<void()> on_change);

  void show_settings();
  /// `model` is null while it cannot be opened. `picture` is the start image, in small.
  void show_model(const ModelInfo* model, const QImage& picture);

 private:
  void add_lora_row(std::size_t index);

  RunSettings& settings_;
  std::function<void()> on_change_;
  QWidget* image_row_;
  QLabel* thumbnail_;
  QLabel* image_name_;
  QWidget* remove_image_;
  QVBoxLayout* lora_rows_;
  bool may_take_image_ = false;
  std::vector<Lora> applied_;  ///< As the model has them, with a strength for each expert.
  std::vector<Lora> shown_;
};

}  // namespace sparsp::ui
