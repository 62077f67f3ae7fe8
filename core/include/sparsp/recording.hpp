#pragma once

#include <filesystem>
#include <memory>

#include "sparsp/telemetry.hpp"

namespace sparsp {

/// Writes telemetry to a file that can be read while it grows, and after a crash.
class SPARSP_API RecordingWriter {
 public:
  /// Throws InvalidArgument if `path` cannot be written. An older file stays until the first write.
  explicit RecordingWriter(const std::filesystem::path& path);
  RecordingWriter(RecordingWriter&&) noexcept;
  RecordingWriter& operator=(RecordingWriter&&) noexcept;
  ~RecordingWriter();

  /// The first call must hold the layout. Masks take at most about 512 MiB: past their share of
  /// that, steps are recorded without them.
  void write(const Telemetry& events);
  /// Marks the recording as complete.
  void finish();

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

class SPARSP_API RecordingReader {
 public:
  [[nodiscard]] static bool is_recording(const std::filesystem::path& path);

  /// Throws InvalidArgument unless `path` is a recording in a version that this library knows.
  explicit RecordingReader(const std::filesystem::path& path);
  RecordingReader(RecordingReader&&) noexcept;
  RecordingReader& operator=(RecordingReader&&) noexcept;
  ~RecordingReader();

  /// The next part of what has been written, or nothing at its end. Calls come without their
  /// plans, which plan_at() loads. Both throw InvalidArgument for a damaged file.
  [[nodiscard]] Telemetry read();
  /// Null unless read() has met that call, and its plan was recorded.
  [[nodiscard]] std::shared_ptr<const LayerPlan> plan_at(int step, int layer);
  /// Whether read() has met the mark that finish() leaves.
  [[nodiscard]] bool is_complete() const;

 private:
  struct SPARSP_HIDDEN State;
  std::unique_ptr<State> state_;
};

/// Converts a recording to a JSON trace for Perfetto. Throws InvalidArgument for either path.
SPARSP_API void write_perfetto_trace(const std::filesystem::path& recording,
                                     const std::filesystem::path& trace);

}  // namespace sparsp
