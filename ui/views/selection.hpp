#pragma once

#include <QElapsedTimer>

#include "ui/jobs/job_queue.hpp"
#include "ui/views/scene.hpp"

namespace sparsp::ui {

/// The clips that all places show. It keeps the scene up to date with them.
class Selection {
 public:
  explicit Selection(JobQueue& queue) : queue_(queue) {}

  /// The first two are played.
  void select(const QStringList& folders);
  /// One that belongs to no job.
  void open_recording(const QString& file);

  [[nodiscard]] const QStringList& folders() const { return folders_; }
  /// Null if there are not so many.
  [[nodiscard]] const Job* job(int index = 0) const {
    return queue_.library().find(folders_.value(index));
  }
  [[nodiscard]] const QString& recording() const { return recording_; }
  [[nodiscard]] QString title() const;
  [[nodiscard]] const QString& comparison() const { return comparison_; }
  /// Rises whenever any of the above changes, or the clips do.
  [[nodiscard]] int changes() const { return changes_; }
  [[nodiscard]] Scene& scene() { return scene_; }

  /// Returns whether the scene has something new to draw. Throws if a clip or recording is damaged.
  bool poll();

 private:
  /// A folder and its job's state, for each.
  using Shown = std::vector<std::pair<QString, JobState>>;

  void show_jobs();
  bool follow_engine();
  bool follow_run();

  JobQueue& queue_;
  QStringList folders_;
  QString recording_;
  Shown shown_;
  Scene scene_;
  QString comparison_;
  int changes_ = 0;
  int run_changes_ = 0;
  QElapsedTimer since_run_shown_;
  Background<std::array<Clip, 2>> loader_;
  Background<QString> comparer_;
};

}  // namespace sparsp::ui
