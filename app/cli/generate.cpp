#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "commands.hpp"
#include "documents.hpp"
#include "interrupts.hpp"
#include "progress_bar.hpp"
#include "sparsp/cards.hpp"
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
  const MappedFile file(path);
  std::string_view text = file.contents();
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

void announce(const ModelInfo& model, const CompletedRequest& completed, const Document& request,
              const Pipeline& pipeline, const Hardware& hardware) {
  for (const std::string& warning : model.warnings) log_warning(warning);
  for (const std::string& note : completed.notes) log_warning(note);
  log_info(model.note.empty() ? model.name : fmt::format("{}: {}", model.name, model.note));
  for (const ModelPart& part : model.parts) {
    std::error_code error;
    if (fs::is_regular_file(part.source, error))
      log_info(fmt::format("  {}: {}", part.name, part.source.string()));
  }
  const std::vector<std::string> devices = pipeline.device_names();
  log_info(fmt::format(
      "{}x{}, {} frames, {} steps, seed {}, {} on {}{}", request["width"].dump(),
      request["height"].dump(), request["frames"].dump(), request["steps"].dump(),
      completed.request.seed, name_of(pipeline.precision()),
      devices.size() > 1 ? fmt::format("{} ranks, the first being ", devices.size()) : "",
      devices[0]));
  std::error_code error;
  if (hardware.device == "auto" && devices[0].starts_with("cpu") &&
      fs::exists("/dev/nvidiactl", error)) {
    log_warning("this computer's NVIDIA card is not used: " + find_cards().obstacle);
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
    text += fmt::format("; {} crossed between ranks",
                        format_bytes(static_cast<double>(total_of(report.traffic))));
  }
  return text;
}

}  // namespace

void generate(GenerateOptions options) {
  const Stopwatch stopwatch;
  require_distinct({options.output, options.report, options.recording, options.request.latents_file,
                    options.prompt_file, options.image});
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

  std::optional<VideoWriter> writer;
  std::optional<PendingFile> report_file;
  if (!options.output.empty()) {
    writer.emplace(options.output, VideoSettings{request["width"], request["height"],
                                                 request["fps"], options.codec, to_text(request)});
  }
  if (!options.report.empty()) report_file.emplace(options.report);
  std::optional<RecordingWriter> recording;
  if (!options.recording.empty()) recording.emplace(options.recording);
  const Document setting{{"request", request},
                         {"devices", pipeline.device_names()},
                         {"transport", pipeline.transport_name()},
                         {"strategy", name_of(options.request.strategy)}};
  if (options.dry_run || !writer) {
    announce(model.info(), completed, request, pipeline, options.hardware);
    if (options.json) print_json(setting);
    return;
  }

  const Report report = [&] {
    ProgressBar bar;
    bool has_begun = false;
    const auto on_progress = [&](const Progress& progress) {
      // Not sooner: a request that is refused gets one line, and nothing else.
      if (!std::exchange(has_begun, true))
        announce(model.info(), completed, request, pipeline, options.hardware);
      bar.update(progress);
    };
    Callbacks callbacks{on_progress, [&](const Frame& frame) { writer->write(frame.rgb); },
                        is_interrupted};
    if (recording) callbacks.on_telemetry = [&](const Telemetry& news) { recording->write(news); };
    return pipeline.generate(completed.request, callbacks);
  }();
  writer->finish();
  if (recording) recording->finish();

  Document document = describe_run(report, stopwatch.seconds());
  document.update(setting);
  document["output"] = options.output;
  document["encoder"] = writer->encoder();
  if (report_file) {
    report_file->write(to_text(document, 2) + "\n");
    report_file->commit();
  }
  log_info(summary_of(report));
  log_info(
      fmt::format("Wrote {} in {}", options.output.string(), format_seconds(stopwatch.seconds())));
  if (options.json) print_json(document);
}

}  // namespace sparsp::cli
