#pragma once

#include <QListWidget>

#include "ui/jobs/library.hpp"

namespace sparsp::ui {

/// The finished clips in a grid, newest first.
class Gallery : public QListWidget {
 public:
  Gallery();

  /// Those that have all the words, and if asked a star. Neither function signals a selection.
  void show_jobs(const Library& library, const QString& words, bool only_starred);
  void select(const QStringList& folders);
  /// In the order in which they were picked.
  [[nodiscard]] QStringList selected() const;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  QStringList folders_;
  bool has_clips_ = false;
};

}  // namespace sparsp::ui
