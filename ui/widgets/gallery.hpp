#pragma once

#include <QListWidget>

#include "ui/jobs/library.hpp"

namespace sparsp::ui {

/// The queue and the past results, newest first.
class Gallery : public QListWidget {
 public:
  Gallery();

  /// Keeps the selection.
  void show_jobs(const Library& library);
  void select(const QString& folder);
  /// The folders of the selected jobs, in the order in which they were picked.
  [[nodiscard]] QStringList selected() const;

 protected:
  void paintEvent(QPaintEvent* event) override;
};

}  // namespace sparsp::ui
