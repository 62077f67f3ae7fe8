#pragma once

#include <QImage>
#include <vector>

#include "sparsp/video.hpp"
#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// A finished video in memory.
struct Clip {
  int fps = 16;
  std::vector<QImage> frames;
  SoundTrack sound;

  /// The last one stays.
  [[nodiscard]] const QImage& frame_at(double seconds) const;
  [[nodiscard]] double seconds() const { return static_cast<double>(frames.size()) / fps; }
};

/// By its name.
[[nodiscard]] bool is_video(const QString& file);
/// As the viewport takes it.
[[nodiscard]] QImage image_of(const Frame& frame);
void save_thumbnail(const Job& job, const QImage& frame);

// These take a while, and throw to fail.
[[nodiscard]] Clip load_clip(const Job& job);
/// The extension picks the format, as for `sparsp generate`. It refuses to land on the inputs or
/// the files of any of `jobs`. Returns where a different clip of that name was moved, if anywhere.
[[nodiscard]] QString export_clip(const Job& job, const QString& file, const QString& codec,
                                  const std::vector<Job>& jobs);
/// Copies a video into the job's folder, and takes the settings from its comment.
void import_clip(const QString& file, Job& job);
/// The figures of `sparsp compare`, or why there are none.
[[nodiscard]] QString compare_clips(const Job& a, const Job& b);

}  // namespace sparsp::ui
