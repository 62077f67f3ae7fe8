#pragma once

#include <QJsonObject>
#include <QStringList>

#include "sparsp/options.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp::ui {

enum class JobState : std::uint8_t { waiting, running, done, failed, cancelled };

/// What a run measured beside its recording.
struct ClipTimes {
  StageSeconds stages;
  double decoding_gain = 1;
  QStringList notes;  ///< What it cost to fit the cards.
};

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
  QString video;                     ///< Its name in the folder. Jobs of version 1 have frames.
  QString fingerprint;               ///< Of what was asked, with the contents of its pictures.
  qint64 place = 0;                  ///< The lowest is next in the queue.
  bool is_starred = false;
  ClipTimes times;

  [[nodiscard]] QString recording_file() const { return folder + "/run.rec"; }
  [[nodiscard]] QString checkpoint_file() const { return folder + "/run.checkpoint"; }
  [[nodiscard]] QString video_file() const {
    return folder + "/" + (video.isEmpty() ? "frames/%04d.png" : video);
  }
  [[nodiscard]] QString thumbnail_file() const;

  [[nodiscard]] QString prompt() const;
  /// What tells it from others of the same prompt.
  [[nodiscard]] QString particulars() const;
  [[nodiscard]] QString title() const { return particulars() + " · " + prompt(); }
};

/// The options that do not have their defaults, and for a run all that change its result.
[[nodiscard]] QJsonObject to_json(const RunSettings& settings, bool is_run = false);
/// The model and its files, with the times at which they were saved: people train a LoRA again
/// under the same name.
[[nodiscard]] QJsonObject weights_of(const RunSettings& settings);
/// A form's. What this release does not know keeps its default.
[[nodiscard]] RunSettings settings_from_json(const QJsonObject& json, int version);
/// Throws InvalidArgument for what this release does not know.
[[nodiscard]] RunSettings run_from_json(const QJsonObject& json, int version);

/// A `sparsp generate` for a POSIX shell that makes the same video.
[[nodiscard]] QString command_line(const RunSettings& settings);

/// Sets it, and unsets the options that would override it.
void choose(RunSettings& settings, const Option& option, const std::string& text);

/// The start image, the last one, and the clips to change or extend.
inline constexpr std::array kInputs{&RunSettings::image, &RunSettings::last_image,
                                    &RunSettings::video, &RunSettings::extend};

[[nodiscard]] std::filesystem::path path_of(const QString& name);
[[nodiscard]] QString name_of_path(const std::filesystem::path& path);

}  // namespace sparsp::ui
