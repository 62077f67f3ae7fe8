#pragma once

#include <QWidget>

#include "ui/jobs/advisor.hpp"

class QComboBox;

namespace sparsp::ui {

/// Shows and edits the pictures and the clip that a video starts from.
class Pictures : public QWidget {
 public:
  /// `strength` is the control for changing a clip.
  Pictures(RunSettings& settings, QWidget* strength, std::function<void()> on_change);

  void show_settings();
  void show_advice(const Advice& advice);
  /// To extend it if the model can, and otherwise to change it.
  void take_clip(const QString& file);
  void take_start_image(const QString& file);

 private:
  class Slot;

  RunSettings& settings_;
  std::function<void()> on_change_;
  std::array<Slot*, 3> slots_{};
  QComboBox* use_;
  QWidget* clip_options_;
  QWidget* strength_;
  bool takes_image_ = false;
  bool takes_last_image_ = false;
};

}  // namespace sparsp::ui
