#include "ui/views/selection.hpp"

#include <QFileInfo>

namespace sparsp::ui {

void Selection::select(const QStringList& folders) {
  if (folders == folders_ && recording_.isEmpty()) return;
  if (folders.value(0) != folders_.value(0) || !recording_.isEmpty()) {
    recording_.clear();
    scene_.open_run(nullptr);
    scene_.preview = {};
  }
  folders_ = folders;
  show_jobs();
}

void Selection::open_recording(const QString& file) {
  std::ignore = RecordingReader(path_of(file));
  select({});
  recording_ = file;
  scene_.notice = "A recording holds no video. Cards shows it.";
  scene_.open_run(std::make_unique<RunFollower>(path_of(file)));
  ++changes_;
}

QString Selection::title() const {
  return job() != nullptr ? job()->title() : QFileInfo(recording_).fileName();
}

void Selection::show_jobs() {
  constexpr std::array kNotices{"Waiting for its turn", "Starting", "Opening",
                                "It failed. Resume goes on from its last saved step.",
                                "Cancelled. Resume goes on from where it stopped."};
  folders_.removeIf([this](const QString& one) { return queue_.library().find(one) == nullptr; });
  const Job* first = job();
  // A job that is resumed records anew.
  if (!shown_.empty() && shown_[0].second > JobState::done) scene_.open_run(nullptr);
  shown_.clear();
  std::vector<Job> finished;
  for (const QString& folder : folders_) {
    const Job& one = *queue_.library().find(folder);
    if (one.state == JobState::done && finished.size() == shown_.size() && finished.size() < 2)
      finished.push_back(one);
    shown_.emplace_back(folder, one.state);
  }
  if (first == nullptr || first->state == JobState::waiting) {
    scene_.open_run(nullptr);
    scene_.preview = {};
  } else if (!scene_.run &&
             (first->state == JobState::running || QFile::exists(first->recording_file()))) {
    scene_.open_run(std::make_unique<RunFollower>(path_of(first->recording_file())));
  }
  scene_.verdict.reset();
  scene_.notice = first != nullptr ? kNotices.at(static_cast<std::size_t>(first->state)) : "";
  scene_.clip = scene_.other_clip = {};
  scene_.seconds = 0;
  loader_.start([finished] {
    std::array<Clip, 2> clips;
    std::ranges::transform(finished, clips.begin(), load_clip);
    return clips;
  });
  comparison_ = finished.size() == 2 ? "Comparing…" : "";
  comparer_.start([finished] {
    return finished.size() == 2 ? compare_clips(finished[0], finished[1]) : QString();
  });
  ++changes_;
}

bool Selection::follow_engine() {
  if (job() == nullptr || job() != queue_.running()) return false;
  const Engine::Status status = queue_.engine().status();
  if (scene_.preview.cacheKey() == status.picture.cacheKey()) return false;
  scene_.preview = status.picture;
  scene_.is_preview_shared = status.is_shared;
  scene_.notice =
      status.progress.stage == Stage::decode ? "Decoding" : "The latest guess at the first frame";
  return scene_.page == Page::video;
}

bool Selection::follow_run() {
  // Drawing must take little from the run, even in software.
  constexpr int kLeastMilliseconds = 2000;
  if (!scene_.run) return false;
  const auto held = scene_.run->lock();
  const int changes = scene_.run->changes();
  if (scene_.verdict &&
      (changes == run_changes_ ||
       (!scene_.run->is_complete() && since_run_shown_.elapsed() < kLeastMilliseconds)))
    return false;
  const bool is_new = std::exchange(run_changes_, changes) != changes;
  if (scene_.has_run()) {
    since_run_shown_.start();
    scene_.follow();
    const RunSummary& run = scene_.summary();
    const auto plan = scene_.run->plan_at(run.first_step(), 0);
    scene_.verdict.emplace(
        run, job() != nullptr && job()->state == JobState::done ? job()->times : ClipTimes(),
        plan ? plan->plan.strategy : Strategy::automatic);
  }
  if (is_new && !scene_.run->error().empty()) throw std::runtime_error(scene_.run->error());
  return scene_.has_run() && scene_.page != Page::video;
}

bool Selection::poll() {
  const int before = changes_;
  if (std::ranges::any_of(shown_, [this](const auto& entry) {
        const Job* now = queue_.library().find(entry.first);
        return now == nullptr || now->state != entry.second;
      }))
    show_jobs();
  if (const auto compared = comparer_.poll()) {
    comparison_ = compared->result + compared->error;
    ++changes_;
  }
  if (auto loaded = loader_.poll()) {
    scene_.clip = std::move(loaded->result[0]);
    scene_.other_clip = std::move(loaded->result[1]);
    if (!scene_.clip.frames.empty()) scene_.preview = {};
    ++changes_;
    if (!loaded->error.isEmpty()) {
      scene_.notice = "The clip cannot be read.";
      throw std::runtime_error(loaded->error.toStdString());
    }
  }
  const bool has_picture = follow_engine();
  return follow_run() || has_picture || changes_ != before;
}

}  // namespace sparsp::ui
