#pragma once

#include <QImage>
#include <vector>

#include "sparsp/frame.hpp"
#include "ui/jobs/job.hpp"

namespace sparsp::ui {

/// A finished video in memory.
struct Clip {
  QString title;
  int fps = 16;
  std::vector<QImage> frames;
};

// These read a finished job's frames, take a while, and throw to fail.
[[nodiscard]] Clip load_clip(const Job& job);
/// The extension picks the format, as for `sparsp generate`. It refuses to land on the inputs or
/// the frames of any of `jobs`. Returns where a different clip of that name was moved, if anywhere.
[[nodiscard]] QString export_clip(const Job& job, const QString& file, const QString& codec,
                                  const std::vector<Job>& jobs);

/// Keeps it for export_clip().
void save_sound(const Job& job, const Sound& sound);

}  // namespace sparsp::ui
