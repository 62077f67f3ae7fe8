#pragma once

#include "commands.hpp"
#include "console.hpp"
#include "platform/pending_file.hpp"
#include "sparsp/recording.hpp"

namespace sparsp::cli {

/// Throws InvalidArgument if the clip or one of `others` would land on an input, or on each other.
void require_outputs_apart(const RunSettings& settings, int frames,
                           std::vector<std::filesystem::path> others,
                           const std::vector<ModelFile>& inputs);

/// A video's report and recording. They are tried before any work, and from then on their failure
/// is only a warning.
class SideFiles {
 public:
  SideFiles(const Job& job, const GenerateOptions& options);

  /// Empty without a recording.
  [[nodiscard]] std::function<void(const Telemetry&)> recorder();
  void finish_recording() { record(&RecordingWriter::finish); }
  void write_report(const Document& document);

 private:
  void record(const std::function<void(RecordingWriter&)>& write);

  std::unique_ptr<PendingFile> report_;
  std::filesystem::path recording_path_;
  std::unique_ptr<RecordingWriter> recording_;
};

}  // namespace sparsp::cli
