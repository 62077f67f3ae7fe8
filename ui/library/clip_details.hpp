#pragma once

#include <QTreeWidget>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// A clip's settings, or those in which two differ.
class ClipDetails : public QTreeWidget {
 public:
  ClipDetails();

  /// Either may be null.
  void show_jobs(const Job* job, const Job* other);
};

}  // namespace sparsp::ui
