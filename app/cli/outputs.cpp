#include "outputs.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "platform/same_file.hpp"
#include "sparsp/video.hpp"

namespace sparsp::cli {

void require_outputs_apart(const RunSettings& settings, int frames,
                           std::vector<std::filesystem::path> others,
                           const std::vector<ModelFile>& inputs) {
  if (!settings.output.empty())
    std::ranges::copy(video_files(settings.output, frames), std::back_inserter(others));
  std::vector<std::filesystem::path> paths;
  std::ranges::transform(inputs, std::back_inserter(paths), &ModelFile::path);
  require_apart(others, paths);
}

SideFiles::SideFiles(const Job& job, const GenerateOptions& options)
    : recording_path_(job.named(options.recording)) {
  if (!options.report.empty()) report_ = std::make_unique<PendingFile>(job.named(options.report));
  if (!options.recording.empty()) recording_ = std::make_unique<RecordingWriter>(recording_path_);
}

void SideFiles::record(const std::function<void(RecordingWriter&)>& write) {
  try {
    if (recording_) write(*recording_);
  } catch (const std::runtime_error& failure) {
    recording_.reset();
    // On a full disk, the video needs its room.
    std::error_code error;
    if (is_regular_file(symlink_status(recording_path_, error))) remove(recording_path_, error);
    log_warning(fmt::format("the recording is not saved: {}", failure.what()));
  }
}

std::function<void(const Telemetry&)> SideFiles::recorder() {
  if (!recording_) return nullptr;
  return [this](const Telemetry& events) {
    record([&](RecordingWriter& writer) { writer.write(events); });
  };
}

void SideFiles::write_report(const Document& document) {
  if (!report_) return;
  try {
    report_->write(to_text(document, 2) + "\n");
    report_->commit();
  } catch (const std::runtime_error& failure) {
    log_warning(fmt::format("the report is not saved: {}", failure.what()));
  }
}

}  // namespace sparsp::cli
