#pragma once

#include "commands.hpp"
#include "console.hpp"
#include "platform/pending_file.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/video.hpp"

namespace sparsp::cli {

/// The clip that `-o` names.
class VideoOutput {
 public:
  /// `request` is as describe_request() gives it.
  VideoOutput(const VideoOptions& options, const Document& request);

  /// Lets a card that decodes encode too, if the plan leaves it room.
  void follow(const MemoryPlan& plan);
  void write(const Frame& frame) { writer_.write(frame.rgb); }
  /// Says where an earlier clip went.
  void finish();
  [[nodiscard]] std::string encoder() const { return writer_.encoder(); }

 private:
  std::filesystem::path path_;
  VideoWriter writer_;
};

/// Throws InvalidArgument if the clip or one of `others` would land on an input, or on each other.
void require_outputs_apart(const VideoOptions& options, int frames,
                           std::vector<std::filesystem::path> others,
                           const std::vector<ModelFile>& inputs);

/// The files that `generate` writes, all tried before any work. Once the work has begun, only the
/// video's failure ends it.
class Outputs {
 public:
  Outputs(const GenerateOptions& options, const Document& request);

  /// `callbacks` get the rest.
  Report fill(Pipeline& pipeline, const Request& request, Callbacks callbacks);
  /// Adds the encoder and all warnings to the document, and writes it as the report.
  void finish(Document& document);

 private:
  void record(const std::function<void(RecordingWriter&)>& write);

  std::unique_ptr<VideoOutput> video_;
  std::unique_ptr<PendingFile> report_;
  std::filesystem::path recording_path_;
  std::unique_ptr<RecordingWriter> recording_;
};

}  // namespace sparsp::cli
