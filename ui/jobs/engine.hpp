#pragma once

#include <QImage>
#include <QStringList>
#include <atomic>
#include <mutex>

#include "sparsp/hub.hpp"
#include "ui/jobs/background.hpp"
#include "ui/jobs/frame_mailbox.hpp"
#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// Runs jobs on a thread of its own, and keeps the model loaded between them. It only ever leaves
/// its latest state for the window to look at, so a slow window cannot slow it.
class Engine {
 public:
  struct Status {
    std::optional<PullProgress> download;  ///< Until the model is here.
    Progress progress;
    std::optional<double> seconds_left;  ///< In this stage.
    QImage picture;                      ///< The latest preview or frame.
    bool is_shared = false;              ///< That picture is in the mailbox too.
    QStringList notes;                   ///< What it costs to fit the memory.
  };

  struct Forecast {
    Prediction prediction;
    Precision precision = Precision::automatic;
    int ranks = 1;
  };

  explicit Engine(QString demo_model) : demo_model_(std::move(demo_model)) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { cancel(); }

  [[nodiscard]] bool is_busy() const { return task_.is_busy(); }
  void start(const Job& job);
  void cancel() { is_cancelled_ = true; }
  [[nodiscard]] Status status() const;
  [[nodiscard]] FrameMailbox& mailbox() { return mailbox_; }
  /// The job in its final state, once.
  [[nodiscard]] std::optional<Job> poll();

  /// From any thread. It opens the devices for that model, so it waits for a running job.
  [[nodiscard]] Forecast predict(const RunSettings& settings);

 private:
  void load(const RunSettings& settings);
  [[nodiscard]] Callbacks status_callbacks();
  void show(const Frame& frame, const QImage& picture);
  void generate(Job& job);
  [[nodiscard]] Job run(Job job);

  QString demo_model_;
  std::mutex pipeline_mutex_;
  QJsonObject loaded_;  ///< The settings that `pipeline_` was made for.
  std::unique_ptr<Model> model_;
  std::unique_ptr<Pipeline> pipeline_;
  bool has_weights_ = false;
  std::atomic<bool> is_cancelled_{false};
  mutable std::mutex mutex_;
  Status status_;
  FrameMailbox mailbox_;
  Background<Job> task_;  ///< Last, so that it ends before the rest goes.
};

}  // namespace sparsp::ui
