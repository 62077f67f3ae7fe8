#pragma once

#include <QJsonObject>
#include <QString>

#include "sparsp/pipeline.hpp"

namespace sparsp::ui {

/// What the user asks for.
struct JobSettings {
  QString model;      ///< A folder, a file or a hub id, or empty for the demo model.
  Request request;    ///< Without its image.
  Hardware hardware;  ///< Without its limit of memory.
  QString image;
  std::vector<Lora> loras;
  std::optional<double> max_gibibytes;
};

enum class JobState : std::uint8_t { waiting, running, done, failed, cancelled };

struct Job {
  QString folder;
  JobSettings settings;
  JobState state = JobState::waiting;
  QString error;  ///< Why it failed, or for a finished one, why its recording did.
  /// Once it is done: the comment for its video files, and what the run measured.
  QString comment;
  double seconds = 0;
  std::uint64_t bytes_moved = 0;

  [[nodiscard]] QString recording_file() const { return folder + "/run.rec"; }
  [[nodiscard]] QString checkpoint_file() const { return folder + "/run.checkpoint"; }
  [[nodiscard]] QString frame_folder() const { return folder + "/frames"; }
  [[nodiscard]] QString frame_file(int index) const {
    return frame_folder() + QString("/%1.png").arg(index, 4, 10, QChar('0'));
  }
};

[[nodiscard]] QJsonObject to_json(const JobSettings& settings);
[[nodiscard]] JobSettings settings_from_json(const QJsonObject& json);

/// A `sparsp generate` for a POSIX shell that makes the same video.
[[nodiscard]] QString command_line(const JobSettings& settings);

/// The request with its image read. Throws InvalidArgument if that fails.
[[nodiscard]] Request whole_request(const JobSettings& settings);

[[nodiscard]] std::filesystem::path path_of(const QString& name);
[[nodiscard]] QString name_of_path(const std::filesystem::path& path);

}  // namespace sparsp::ui
