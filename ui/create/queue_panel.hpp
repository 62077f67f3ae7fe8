#pragma once

#include <QWidget>

#include "ui/widgets/place.hpp"

class QListWidget;

namespace sparsp::ui {

/// The jobs that are not done: running, waiting and stopped.
class QueuePanel : public QWidget {
 public:
  QueuePanel(Shell& shell, QMenu& menu);

  void show_jobs();

 private:
  [[nodiscard]] QStringList folders() const;
  void move_selected(int rows);

  Shell& shell_;
  QListWidget* list_;
  QAction* resume_;
  QAction* earlier_;
  QAction* later_;
  QAction* remove_;
};

}  // namespace sparsp::ui
