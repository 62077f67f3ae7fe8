#pragma once

#include <QJsonObject>
#include <QString>

#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp::ui {

enum class JobState : std::uint8_t { waiting, running, done, failed, cancelled };

struct Job {
  QString folder;
  RunSettings settings;  ///< Once it has begun, with nothing left to a default.
  JobState state = JobState::waiting;
  QString error;  ///< Why it failed, or for a finished one, why its recording did.
  /// Once it is done: the comment for its video files, and what the run measured.
  QString comment;
  double seconds = 0;
  std::uint64_t bytes_moved = 0;
  std::optional<RunSettings> asked;  ///< Set once it has begun: what the form held.

  [[nodiscard]] QString recording_file() const { return folder + "/run.rec"; }
  [[nodiscard]] QString checkpoint_file() const { return folder + "/run.checkpoint"; }
  [[nodiscard]] QString frame_folder() const { return folder + "/frames"; }
  /// For a model with sound.
  [[nodiscard]] QString sound_file() const { return folder + "/sound"; }
  [[nodiscard]] QString frame_file(int index) const {
    return frame_folder() + QString("/%1.png").arg(index, 4, 10, QChar('0'));
  }
};

/// The options that do not have their defaults, and for a run all that change its result.
[[nodiscard]] QJsonObject to_json(const RunSettings& settings, bool is_run = false);
/// A form's. What this release does not know keeps its default.
[[nodiscard]] RunSettings settings_from_json(const QJsonObject& json, int version);
/// Throws InvalidArgument for what this release does not know.
[[nodiscard]] RunSettings run_from_json(const QJsonObject& json, int version);

/// A `sparsp generate` for a POSIX shell that makes the same video.
[[nodiscard]] QString command_line(const RunSettings& settings);

/// The request with its image read. Throws InvalidArgument if that fails.
[[nodiscard]] Request whole_request(const RunSettings& settings);

[[nodiscard]] std::filesystem::path path_of(const QString& name);
[[nodiscard]] QString name_of_path(const std::filesystem::path& path);

}  // namespace sparsp::ui
