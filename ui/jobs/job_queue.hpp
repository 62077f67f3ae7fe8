#pragma once

#include "ui/jobs/engine.hpp"
#include "ui/jobs/library.hpp"

namespace sparsp::ui {

/// Takes the library's waiting jobs through the engine, one after another. Failures to write throw
/// std::runtime_error.
class JobQueue {
 public:
  JobQueue(const QString& folder, const QString& demo_model)
      : library_(folder), engine_(demo_model) {}

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] Engine& engine() { return engine_; }
  /// Rises whenever a job is added, changed or removed.
  [[nodiscard]] int changes() const { return changes_; }
  [[nodiscard]] const Job* running() const { return library_.find(running_); }
  /// The running job, the waiting ones in their order, and then those that stopped.
  [[nodiscard]] std::vector<const Job*> unfinished() const;

  struct Added {
    QString folder;
    bool is_new = true;  ///< Otherwise that job makes, or has made, the same video.
  };
  /// The job keeps copies of its pictures and clips.
  Added add(const RunSettings& settings);
  /// A finished video from elsewhere, which is copied.
  Added import(const QString& file);
  void change(const QString& folder, const std::function<void(Job&)>& edit);
  void reorder(const QStringList& folders);
  void resume(const QString& folder);
  /// A running job goes once it has stopped. False where the trash cannot be used.
  [[nodiscard]] bool move_to_trash(const QString& folder);
  void delete_for_good(const QString& folder);

  /// Starts the next job if it is time. Returns one that has just ended.
  std::optional<Job> advance();
  /// The running job waits for the next start.
  void suspend();

 private:
  [[nodiscard]] const Job* twin_of(const QString& fingerprint) const;
  [[nodiscard]] qint64 last_place() const;
  void start_next();

  Library library_;
  Engine engine_;
  QString running_;
  bool trashes_running_ = false;
  int changes_ = 0;
};

}  // namespace sparsp::ui
