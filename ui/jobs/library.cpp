#include "ui/jobs/library.hpp"

#include <QDateTime>
#include <QDir>
#include <QJsonArray>
#include <QJsonDocument>
#include <QSaveFile>
#include <QStandardPaths>
#include <algorithm>

#include "sparsp/errors.hpp"

namespace sparsp::ui {
namespace {

QStringList state_names() { return {"waiting", "running", "done", "failed", "cancelled"}; }

ClipTimes times_in(const QJsonObject& json) {
  return {{json["encode_text"].toDouble(), json["load"].toDouble(), json["denoise"].toDouble(),
           json["decode"].toDouble()},
          json["decoding_gain"].toDouble(1),
          json["notes"].toVariant().toStringList()};
}

QJsonObject json_of(const ClipTimes& times) {
  return {{"encode_text", times.stages.encode_text},
          {"load", times.stages.load},
          {"denoise", times.stages.denoise},
          {"decode", times.stages.decode},
          {"decoding_gain", times.decoding_gain},
          {"notes", QJsonArray::fromStringList(times.notes)}};
}

std::optional<Job> read_job(const QString& folder) {
  QFile file(folder + "/job.json");
  if (!file.open(QIODevice::ReadOnly)) return std::nullopt;
  const QJsonObject json = QJsonDocument::fromJson(file.readAll()).object();
  const qsizetype state = state_names().indexOf(json["state"].toString());
  const int version = json["version"].toInt();
  if (version < 1 || version > kFormatVersion || state < 0) return std::nullopt;
  Job job{.folder = folder,
          .settings = settings_from_json(json["settings"].toObject(), version),
          .state = static_cast<JobState>(state),
          .error = json["error"].toString(),
          .comment = json["comment"].toString(),
          .seconds = json["seconds"].toDouble(),
          .bytes_moved = static_cast<std::uint64_t>(json["bytes_moved"].toInteger()),
          .video = QFileInfo(json["video"].toString()).fileName(),
          .fingerprint = json["fingerprint"].toString(),
          .place = json["place"].toInteger(),
          .is_starred = json["starred"].toBool(),
          .times = times_in(json["times"].toObject())};
  if (json.contains("asked") || job.state == JobState::done) {
    job.asked = json.contains("asked") ? settings_from_json(json["asked"].toObject(), version)
                                       : job.settings;
    try {
      job.settings = run_from_json(json["settings"].toObject(), version);
    } catch (const InvalidArgument&) {
      return std::nullopt;
    }
  }
  // Starting it again unasked could repeat whatever ended the last try.
  if (job.state == JobState::running) {
    job.state = JobState::failed;
    job.error = "Studio ended while this was running";
  }
  return job;
}

void write_job(const Job& job) {
  QJsonObject json{{"version", kFormatVersion},
                   {"settings", to_json(job.settings, job.asked.has_value())},
                   {"state", state_names()[static_cast<int>(job.state)]},
                   {"error", job.error},
                   {"comment", job.comment},
                   {"seconds", job.seconds},
                   {"bytes_moved", static_cast<qint64>(job.bytes_moved)},
                   {"video", job.video},
                   {"fingerprint", job.fingerprint},
                   {"place", job.place},
                   {"starred", job.is_starred},
                   {"times", json_of(job.times)}};
  if (job.asked) json["asked"] = to_json(*job.asked);
  QSaveFile file(job.folder + "/job.json");
  QDir().mkpath(job.folder);
  if (!file.open(QIODevice::WriteOnly) || file.write(QJsonDocument(json).toJson()) < 0 ||
      !file.commit()) {
    throw std::runtime_error(
        QString("cannot write %1: %2").arg(file.fileName(), file.errorString()).toStdString());
  }
}

/// Where it cannot make this folder, Qt moves files into the current one, and reports success.
bool make_home_trash() {
  const QDir data(QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation));
  return QFileInfo(data, "Trash").isDir() ||
         (data.mkpath(".") &&
          data.mkdir("Trash", QFile::ReadOwner | QFile::WriteOwner | QFile::ExeOwner));
}

}  // namespace

Library::Library(QString folder) : folder_(std::move(folder)) {
  for (const QFileInfo& entry :
       QDir(folder_).entryInfoList(QDir::Dirs | QDir::NoDotAndDotDot, QDir::Name)) {
    if (const std::optional<Job> job = read_job(entry.filePath())) {
      jobs_.push_back(*job);
    } else {
      unreadable_ << entry.filePath();
    }
  }
}

const Job* Library::find(const QString& folder) const {
  const auto job = std::ranges::find(jobs_, folder, &Job::folder);
  return job != jobs_.end() ? &*job : nullptr;
}

QString Library::make_folder() const {
  QString folder;
  for (QDateTime time = QDateTime::currentDateTimeUtc(); folder.isEmpty() || QFile::exists(folder);
       time = time.addMSecs(1))
    folder = folder_ + time.toString("/yyyy-MM-dd-HHmmss-zzz");
  if (!QDir().mkpath(folder)) throw std::runtime_error(("cannot make " + folder).toStdString());
  return folder;
}

QString Library::add(Job job, const std::function<void(Job&)>& fill_folder) {
  job.folder = make_folder();
  try {
    fill_folder(job);
    write_job(job);
  } catch (const std::exception&) {
    QDir(job.folder).removeRecursively();
    throw;
  }
  return jobs_.emplace_back(std::move(job)).folder;
}

void Library::update(const Job& job) {
  *std::ranges::find(jobs_, job.folder, &Job::folder) = job;
  write_job(job);
}

bool Library::move_to_trash(const QString& folder) {
  if (QFile::exists(folder) && !(make_home_trash() && QFile::moveToTrash(folder))) return false;
  std::erase_if(jobs_, [&](const Job& job) { return job.folder == folder; });
  return true;
}

void Library::delete_for_good(const QString& folder) {
  if (!QDir(folder).removeRecursively())
    throw std::runtime_error(("cannot remove " + folder).toStdString());
  std::erase_if(jobs_, [&](const Job& job) { return job.folder == folder; });
}

}  // namespace sparsp::ui
