#pragma once

#include <QTimer>
#include <QWidget>

#include "ui/widgets/place.hpp"

class QProgressBar;

namespace sparsp::ui {

class LineLabel;

/// The running job's progress and Cancel, which nothing ever covers.
class ProgressStrip : public QWidget {
 public:
  ProgressStrip(Shell& shell, QMenu& menu);

  void refresh();
  void say(const QString& message);
  /// What stands there between messages.
  void set_resting_message(const QString& message);

 private:
  JobQueue& queue_;
  QAction* cancel_;
  QProgressBar* bar_;
  LineLabel* stage_;
  LineLabel* message_;
  QString resting_;
  QTimer timer_;
};

}  // namespace sparsp::ui
