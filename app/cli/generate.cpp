#include <nlohmann/json.hpp>
#include <set>

#include "announcements.hpp"
#include "checkpoints.hpp"
#include "documents.hpp"
#include "interrupts.hpp"
#include "progress_bar.hpp"
#include "sparsp/image.hpp"
#include "sparsp/names.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/video.hpp"
#include "support/mapped_file.hpp"
#include "support/pending_file.hpp"
#include "support/require.hpp"

namespace sparsp::cli {
namespace {

namespace fs = std::filesystem;

std::string read_prompt(const fs::path& path) {
  constexpr std::size_t kLargestFile = 1U << 20U;
  const MappedFile file(path);
  std::string_view text = file.contents();
  require(text.size() <= kLargestFile, "{} has {}, which is far over the limit for a prompt",
          path.string(), format_bytes(text.size()));
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string prompt(text.substr(0, text.find_last_not_of("\r\n") + 1));
  std::erase(prompt, '\r');
  return prompt;
}

void require_distinct(std::initializer_list<fs::path> paths) {
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    std::error_code error;
    require(path.empty() || seen.insert(fs::weakly_canonical(fs::absolute(path), error)).second ||
                error,
            "{} is named for two purposes; give each file its own name", path.string());
  }
}

/// Makes a process that a launcher started part of its job. True unless it is that job's rank 0.
bool join_launcher(Hardware& hardware) {
  if (hardware.transport != TransportKind::automatic && hardware.transport != TransportKind::nccl)
    return false;
  const std::optional<int> rank = launched_rank();
  if (rank) hardware.transport = TransportKind::nccl;
  return rank > 0;
}

/// Rank 0 alone speaks and writes.
void follow(Pipeline& pipeline, const Request& request, const GenerateOptions& options) {
  Callbacks callbacks{.should_cancel = is_interrupted};
  if (!options.recording.empty()) callbacks.on_telemetry = [](const Telemetry&) {};
  if (!options.dry_run) pipeline.generate(request, callbacks);
}

std::string summary_of(const Report& report) {
  std::string text = fmt::format("Attention computed {:.0f}% of its blocks", 100 * report.density);
  if (report.mean_kept_mass) {
    text +=
        fmt::format("; the masks kept {:.1f}% of the sampled mass", 100 * *report.mean_kept_mass);
  }
  if (report.traffic.size() > 1) {
    text += fmt::format("; {} crossed between ranks", format_bytes(total_of(report.traffic)));
  }
  return text;
}

VideoWriter open_video(const VideoOptions& options, const Document& request) {
  return {options.output,
          {request["width"], request["height"], request["fps"], options.codec, to_text(request)}};
}

void log_done(const fs::path& output, const Stopwatch& stopwatch) {
  log_info(fmt::format("Wrote {} in {}", output.string(), format_seconds(stopwatch.seconds())));
}

/// The files that `generate` writes, all tried before any work.
struct Outputs {
  Outputs(const GenerateOptions& options, const Document& request) {
    if (!options.output.empty())
      video = std::make_unique<VideoWriter>(open_video(options, request));
    if (!options.report.empty()) report = std::make_unique<PendingFile>(options.report);
    if (!options.recording.empty())
      recording = std::make_unique<RecordingWriter>(options.recording);
  }

  /// `callbacks` get the rest.
  Report fill(Pipeline& pipeline, const Request& request, Callbacks callbacks) const {
    ProgressBar bar;
    callbacks.on_progress = [&](const Progress& progress) { bar.update(progress); };
    if (video) callbacks.on_frame = [&](const Frame& frame) { video->write(frame.rgb); };
    if (recording) callbacks.on_telemetry = [&](const Telemetry& news) { recording->write(news); };
    Report result = pipeline.generate(request, callbacks);
    if (video) video->finish();
    if (recording) recording->finish();
    return result;
  }

  std::unique_ptr<VideoWriter> video;
  std::unique_ptr<PendingFile> report;
  std::unique_ptr<RecordingWriter> recording;
};

}  // namespace

void generate(GenerateOptions options) {
  const Stopwatch stopwatch;
  const RunCheckpoint checkpoint(options);
  const bool lacks_saved_run = !options.request.checkpoint_file.empty() && !options.has_saved_run;
  options.request.checkpoint_file = checkpoint.file();
  require_distinct({options.output, options.report, options.recording, options.request.latents_file,
                    options.prompt_file, options.image, checkpoint.file()});
  if (!options.prompt_file.empty()) options.request.prompt = read_prompt(options.prompt_file);
  if (!options.image.empty())
    options.request.image = std::make_shared<Image>(read_image(options.image));
  const Model model = open_model(options);
  const CompletedRequest completed = model.complete(options.request);
  const bool is_follower = join_launcher(options.hardware);
  Pipeline pipeline(model, options.hardware);
  catch_interrupts();
  if (is_follower) {
    follow(pipeline, completed.request, options);
    return;
  }
  const Document request = describe_request(model.info(), completed.request, pipeline.precision());
  const Outputs outputs(options, request);
  Document setting{{"request", request},
                   {"devices", pipeline.device_names()},
                   {"transport", pipeline.transport_name()},
                   {"strategy", name_of(options.request.strategy)}};
  // Not sooner: a request that is refused gets one line, and nothing else.
  const auto on_plan = [&](const MemoryPlan& plan) {
    checkpoint.warn_of_earlier_run();
    if (lacks_saved_run)
      log_warning(checkpoint.file().string() + " does not exist yet, so the run starts afresh");
    announce(model.info(), completed, pipeline, options.hardware);
    announce(plan);
    setting["memory_plan"] = describe_memory(plan);
  };
  if (options.dry_run) {
    Callbacks wanted;
    if (!options.ends_with_latents()) wanted.on_frame = [](const Frame&) {};
    const auto [plan, seconds] = pipeline.predict(completed.request, wanted);
    on_plan(plan);
    setting["predicted_seconds"] = describe_run({seconds}, seconds.total())["seconds"];
    options.json ? print_json(setting) : print_prediction(plan, seconds);
    return;
  }

  Report report;
  try {
    report = outputs.fill(pipeline, completed.request,
                          {.should_cancel = is_interrupted, .on_plan = on_plan});
  } catch (const std::exception&) {
    if (!setting.contains("memory_plan")) throw;
    checkpoint.rethrow_with_advice();
  }
  checkpoint.remove_if_ours();

  Document document = describe_run(report, stopwatch.seconds());
  document.update(setting);
  document["output"] = options.output;
  if (outputs.video) document["encoder"] = outputs.video->encoder();
  if (outputs.report) {
    outputs.report->write(to_text(document, 2) + "\n");
    outputs.report->commit();
  }
  if (!report.step_seconds.empty()) log_info(summary_of(report));
  log_done(options.ends_with_latents() ? options.request.latents_file : options.output, stopwatch);
  if (options.json) print_json(document);
}

void decode(const fs::path& latents, const VideoOptions& options) {
  const Stopwatch stopwatch;
  require_distinct({latents, options.output});
  const Model model = open_model(options);
  Request request = model.request_for(latents);
  if (options.request.fps) request.fps = options.request.fps;
  Pipeline pipeline(model, options.hardware);
  const Document description = describe_request(model.info(), request, pipeline.precision());
  VideoWriter video = open_video(options, description);
  catch_interrupts();
  Document document{{"version", 1},
                    {"request", description},
                    {"output", options.output},
                    {"encoder", video.encoder()}};
  const auto on_plan = [&](const MemoryPlan& plan) {
    announce(plan);
    document["memory_plan"] = describe_memory(plan);
  };
  {
    ProgressBar bar;
    pipeline.decode(latents,
                    {.on_progress = [&](const Progress& progress) { bar.update(progress); },
                     .on_frame = [&](const Frame& frame) { video.write(frame.rgb); },
                     .should_cancel = is_interrupted,
                     .on_plan = on_plan});
  }
  video.finish();
  log_done(options.output, stopwatch);
  if (options.json) print_json(document);
}

}  // namespace sparsp::cli
