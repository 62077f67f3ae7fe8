#pragma once

#include <filesystem>
#include <memory>

#include "sparsp/telemetry.hpp"

namespace sparsp {

/// Writes telemetry to a file that can be read while it grows, and after a crash.
class RecordingWriter {
 public:
  /// Throws InvalidArgument if `path` cannot be written. An older file stays until the first write.
  explicit RecordingWriter(const std::filesystem::path& path);
  RecordingWriter(RecordingWriter&&) noexcept;
  RecordingWriter& operator=(RecordingWriter&&) noexcept;
  ~RecordingWriter();

  void write(const Telemetry& news);
  /// Marks the recording as complete.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class RecordingReader {
 public:
  [[nodiscard]] static bool is_recording(const std::filesystem::path& path);

  /// Throws InvalidArgument unless `path` is a recording in a version that this library knows.
  explicit RecordingReader(const std::filesystem::path& path);
  RecordingReader(RecordingReader&&) noexcept;
  RecordingReader& operator=(RecordingReader&&) noexcept;
  ~RecordingReader();

  /// All that has been written since the last call. Throws InvalidArgument if that is damaged.
  [[nodiscard]] Telemetry read();
  /// Whether read() has met the mark that finish() leaves.
  [[nodiscard]] bool is_complete() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes a whole run as a JSON trace for Perfetto. Throws InvalidArgument if `path` cannot be
/// written.
void write_perfetto_trace(const Telemetry& run, const std::filesystem::path& path);

}  // namespace sparsp
