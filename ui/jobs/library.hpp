#pragma once

#include <QStringList>
#include <vector>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// The queue and the gallery, kept on disk with a folder for each job. Failures to write throw
/// std::runtime_error.
class Library {
 public:
  explicit Library(QString folder);

  /// Oldest first.
  [[nodiscard]] const std::vector<Job>& jobs() const { return jobs_; }
  [[nodiscard]] const Job* find(const QString& folder) const;
  [[nodiscard]] const Job* first_in_state(JobState state) const;
  /// Folders whose job could not be read. They are left alone.
  [[nodiscard]] const QStringList& unreadable() const { return unreadable_; }

  /// Returns the new job's folder.
  QString add(const RunSettings& settings);
  /// Changes the job in memory even where the disk refuses.
  void update(const Job& job);
  /// False, with the job left as it is, where the trash cannot be used.
  [[nodiscard]] bool move_to_trash(const QString& folder);
  void delete_for_good(const QString& folder);

 private:
  QString folder_;
  std::vector<Job> jobs_;
  QStringList unreadable_;
};

}  // namespace sparsp::ui
