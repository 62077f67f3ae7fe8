#include "outputs.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "platform/same_file.hpp"
#include "progress_bar.hpp"

namespace sparsp::cli {

VideoOutput::VideoOutput(const VideoOptions& options, const Document& request)
    : path_(options.output),
      writer_(options.output, {.width = request["width"],
                               .height = request["height"],
                               .fps = request["fps"],
                               .codec = options.codec,
                               .comment = options.omits_metadata ? "" : to_text(request),
                               .overwrite = options.request.overwrite}) {}

void VideoOutput::follow(const MemoryPlan& plan) {
  constexpr std::uint64_t kNvencBytes = std::uint64_t{600} << 20U;
  const auto roomy = std::ranges::find_if(plan.cards, [](const CardMemory& card) {
    return card.decodes && card.decode_bytes + kNvencBytes <= card.limit_bytes;
  });
  writer_.use_card(roomy != plan.cards.end() ? roomy->cuda_index : -1);
}

void VideoOutput::finish() {
  if (const std::filesystem::path moved = writer_.finish(); !moved.empty())
    log_warning(fmt::format("the earlier {} was moved to {}; --overwrite would have replaced it",
                            path_.string(), moved.string()));
}

void require_outputs_apart(const VideoOptions& options, int frames,
                           std::vector<std::filesystem::path> others,
                           const std::vector<ModelFile>& inputs) {
  if (!options.output.empty())
    std::ranges::copy(video_files(options.output, frames), std::back_inserter(others));
  std::vector<std::filesystem::path> paths;
  std::ranges::transform(inputs, std::back_inserter(paths), &ModelFile::path);
  require_apart(others, paths);
}

Outputs::Outputs(const GenerateOptions& options, const Document& request)
    : recording_path_(options.recording) {
  if (!options.output.empty()) video_ = std::make_unique<VideoOutput>(options, request);
  if (!options.report.empty()) report_ = std::make_unique<PendingFile>(options.report);
  if (!options.recording.empty()) recording_ = std::make_unique<RecordingWriter>(options.recording);
}

void Outputs::record(const std::function<void(RecordingWriter&)>& write) {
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

Report Outputs::fill(Pipeline& pipeline, const Request& request, Callbacks callbacks) {
  Report result;
  {
    ProgressBar bar;
    callbacks.on_progress = [&](const Progress& progress) { bar.update(progress); };
    callbacks.on_warning = [&](const std::string& warning) {
      bar.clear();
      log_warning(warning);
    };
    if (video_) {
      callbacks.on_frame = [&](const Frame& frame) { video_->write(frame); };
      callbacks.on_plan = [&, told = callbacks.on_plan](const MemoryPlan& plan) {
        video_->follow(plan);
        told(plan);
      };
    }
    if (recording_) {
      callbacks.on_telemetry = [&](const Telemetry& events) {
        record([&](RecordingWriter& writer) { writer.write(events); });
      };
    }
    result = pipeline.generate(request, callbacks);
  }
  if (video_) video_->finish();
  record(&RecordingWriter::finish);
  return result;
}

void Outputs::finish(Document& document) {
  if (video_) document["encoder"] = video_->encoder();
  document["warnings"] = logged_warnings();
  if (!report_) return;
  try {
    report_->write(to_text(document, 2) + "\n");
    report_->commit();
  } catch (const std::runtime_error& failure) {
    log_warning(fmt::format("the report is not saved: {}", failure.what()));
    document["warnings"] = logged_warnings();
  }
}

}  // namespace sparsp::cli
