#include "ui/jobs/job_queue.hpp"

#include <QCryptographicHash>
#include <QFileInfo>
#include <QJsonDocument>

#include "sparsp/video.hpp"
#include "ui/jobs/clip.hpp"

namespace sparsp::ui {
namespace {

/// More than one for the frames of a job of version 1.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& input) {
  if (input.empty()) return {};
  std::error_code error;
  return exists(input, error) ? std::vector{input}
                              : video_files(input, inspect_video(input).frames);
}

QString fingerprint_of(RunSettings settings) {
  QCryptographicHash hash(QCryptographicHash::Sha1);
  for (const auto input : kInputs) {
    for (const std::filesystem::path& path : files_of(settings.*input)) {
      if (QFile file(path); file.open(QIODevice::ReadOnly)) hash.addData(&file);
    }
    settings.*input = (settings.*input).filename();
  }
  hash.addData(QJsonDocument(to_json(settings)).toJson());
  hash.addData(QJsonDocument(weights_of(settings)).toJson());
  return hash.result().toHex();
}

void keep_inputs(Job& job) {
  for (int index = 0; const auto input : kInputs) {
    std::filesystem::path& path = job.settings.*input;
    // A folder each, since their names go into the video and may be the same.
    const std::filesystem::path folder = path_of(job.folder + QString("/input-%1").arg(++index));
    if (path.empty()) continue;
    create_directory(folder);
    for (const std::filesystem::path& file : files_of(path))
      copy_file(file, folder / file.filename());
    path = folder / path.filename();
  }
}

}  // namespace

std::vector<const Job*> JobQueue::unfinished() const {
  std::vector<const Job*> jobs;
  for (const Job& job : library_.jobs()) {
    if (job.state != JobState::done) jobs.push_back(&job);
  }
  std::ranges::stable_sort(jobs, {}, [](const Job* job) {
    return std::tuple(job->state != JobState::running, job->state != JobState::waiting, job->place);
  });
  return jobs;
}

const Job* JobQueue::twin_of(const QString& fingerprint) const {
  const auto twin = std::ranges::find(library_.jobs(), fingerprint, &Job::fingerprint);
  return twin != library_.jobs().end() ? &*twin : nullptr;
}

qint64 JobQueue::last_place() const {
  return library_.jobs().empty()
             ? 0
             : std::ranges::max_element(library_.jobs(), {}, &Job::place)->place;
}

JobQueue::Added JobQueue::add(const RunSettings& settings) {
  const QString fingerprint = fingerprint_of(settings);
  if (const Job* twin = twin_of(fingerprint)) {
    const bool had_stopped = twin->state > JobState::done;
    if (had_stopped) resume(twin->folder);
    return {twin->folder, had_stopped};
  }
  ++changes_;
  return {library_.add(
      {.settings = settings, .fingerprint = fingerprint, .place = last_place() + 1}, keep_inputs)};
}

JobQueue::Added JobQueue::import(const QString& file) {
  const auto own = std::ranges::find_if(library_.jobs(), [&](const Job& job) {
    return QFileInfo(job.video_file()) == QFileInfo(file);
  });
  if (own != library_.jobs().end()) return {own->folder, false};
  const QString fingerprint = "file " + fingerprint_of({.video = path_of(file)});
  if (const Job* twin = twin_of(fingerprint)) return {twin->folder, false};
  ++changes_;
  return {library_.add({.fingerprint = fingerprint}, std::bind_front(import_clip, file))};
}

void JobQueue::change(const QString& folder, const std::function<void(Job&)>& edit) {
  const Job* found = library_.find(folder);
  if (found == nullptr) return;
  Job job = *found;
  edit(job);
  ++changes_;
  library_.update(job);
}

void JobQueue::reorder(const QStringList& folders) {
  qint64 place = last_place();
  for (const QString& folder : folders) change(folder, [&](Job& job) { job.place = ++place; });
}

void JobQueue::resume(const QString& folder) {
  change(folder, [this](Job& job) {
    job.state = JobState::waiting;
    job.error.clear();
    job.place = last_place() + 1;
  });
}

bool JobQueue::move_to_trash(const QString& folder) {
  ++changes_;
  if (folder != running_) return library_.move_to_trash(folder);
  engine_.cancel();
  return trashes_running_ = true;
}

void JobQueue::delete_for_good(const QString& folder) {
  // The queue has gone on while the user was asked.
  if (folder == running_) {
    engine_.cancel();
    return;
  }
  ++changes_;
  library_.delete_for_good(folder);
}

void JobQueue::start_next() {
  const std::vector<const Job*> jobs = unfinished();
  if (jobs.empty() || jobs[0]->state != JobState::waiting) return;
  running_ = jobs[0]->folder;
  QFile::remove(jobs[0]->recording_file());  // of a try that was cut short
  engine_.start(*jobs[0]);
  change(running_, [](Job& job) { job.state = JobState::running; });
}

std::optional<Job> JobQueue::advance() {
  std::optional<Job> ended = engine_.poll();
  if (!ended) {
    if (!engine_.is_busy()) start_next();
    return std::nullopt;
  }
  running_.clear();
  change(ended->folder, [&](Job& job) {
    ended->is_starred = job.is_starred;
    job = *ended;
  });
  if (std::exchange(trashes_running_, false) && !library_.move_to_trash(ended->folder))
    ended->error = "The video is cancelled, but the trash cannot be used here.";
  return ended;
}

void JobQueue::suspend() {
  engine_.cancel();
  change(running_, [this](Job& job) {
    job.state = trashes_running_ ? JobState::cancelled : JobState::waiting;
  });
}

}  // namespace sparsp::ui
