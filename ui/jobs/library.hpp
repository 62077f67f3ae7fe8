#pragma once

#include <QStringList>
#include <vector>

#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// The queue and the clips, kept on disk with a folder for each job. Failures to write throw
/// std::runtime_error.
class Library {
 public:
  explicit Library(QString folder);

  /// Oldest first.
  [[nodiscard]] const std::vector<Job>& jobs() const { return jobs_; }
  [[nodiscard]] const Job* find(const QString& folder) const;
  /// Folders whose job could not be read. They are left alone.
  [[nodiscard]] const QStringList& unreadable() const { return unreadable_; }

  /// Gives the job a new folder, and returns that. If `fill_folder` throws, nothing is left.
  QString add(Job job, const std::function<void(Job&)>& fill_folder);
  /// Changes the job in memory even where the disk refuses.
  void update(const Job& job);
  /// False, with the job left as it is, where the trash cannot be used.
  [[nodiscard]] bool move_to_trash(const QString& folder);
  void delete_for_good(const QString& folder);

 private:
  [[nodiscard]] QString make_folder() const;

  QString folder_;
  std::vector<Job> jobs_;
  QStringList unreadable_;
};

}  // namespace sparsp::ui
