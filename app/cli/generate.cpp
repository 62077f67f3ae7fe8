#include <nlohmann/json.hpp>

#include "announcements.hpp"
#include "checkpoints.hpp"
#include "documents.hpp"
#include "outputs.hpp"
#include "platform/interrupts.hpp"
#include "platform/mapped_file.hpp"
#include "sparsp/image.hpp"
#include "sparsp/names.hpp"
#include "support/json.hpp"
#include "support/strings.hpp"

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
  require(is_utf8_text(text), "{} is not in UTF-8; save it as that", path.string());
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

void fill_in_seed(GenerateOptions& options) {
  for (fs::path* path :
       {&options.output, &options.request.latents_file, &options.report, &options.recording})
    *path = replace_all(path->string(), "{seed}", std::to_string(options.request.seed));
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
  if (report.mean_error)
    text += fmt::format(", with a measured error of {:.1f}%", 100 * *report.mean_error);
  if (report.cached_steps > 0)
    text += fmt::format("; the step cache skipped {} of {} steps", report.cached_steps,
                        report.step_seconds.size());
  if (report.traffic.size() > 1) {
    text += fmt::format("; {} crossed between ranks", format_bytes(total_of(report.traffic)));
  }
  return text;
}

}  // namespace

void generate(GenerateOptions options) {
  const Stopwatch stopwatch;
  const bool is_follower = join_launcher(options.hardware);
  fill_in_seed(options);
  Request& request = options.request;
  if (!options.prompt_file.empty()) request.prompt = read_prompt(options.prompt_file);
  if (!options.image.empty()) request.image = std::make_shared<Image>(read_image(options.image));
  const Model model = open_model(options);
  CompletedRequest completed = model.complete(request);
  if (is_follower) {
    Pipeline pipeline(model, options.hardware, request);
    catch_interrupts();
    follow(pipeline, request, options);
    return;
  }
  const RunCheckpoint checkpoint(options);
  const bool lacks_saved_run = !request.checkpoint_file.empty() && !options.has_saved_run;
  request.checkpoint_file = checkpoint.file();
  if (!options.prompt_file.empty()) completed.files.push_back({"prompt", options.prompt_file});
  if (!options.image.empty()) completed.files.push_back({"image", options.image});
  require_outputs_apart(
      options, completed.request.frames.value_or(1),
      {options.report, options.recording, request.latents_file, checkpoint.file()},
      completed.files);
  Pipeline pipeline(model, options.hardware, request);
  catch_interrupts();
  const Document described =
      describe_request(model.info(), completed.request, pipeline.precision(request));
  Outputs outputs(options, described);
  Document setting{{"request", described},
                   {"devices", pipeline.device_names()},
                   {"transport", pipeline.transport_name()},
                   {"strategy", name_of(request.strategy)}};
  const Document files = describe_run({.files = completed.files, .loras = model.info().loras}, 0);
  for (const char* key : {"files", "loras"}) setting[key] = files[key];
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
    const auto [plan, seconds, warnings] = pipeline.predict(request, wanted);
    on_plan(plan);
    std::ranges::for_each(warnings, log_warning);
    setting["warnings"] = logged_warnings();
    setting["predicted_seconds"] = describe_run({seconds}, seconds.total())["seconds"];
    options.json ? print_json(setting) : print_prediction(plan, seconds);
    return;
  }

  Report report;
  try {
    report = outputs.fill(pipeline, request, {.should_cancel = is_interrupted, .on_plan = on_plan});
  } catch (const std::exception&) {
    if (!setting.contains("memory_plan")) throw;
    checkpoint.rethrow_with_advice();
  }
  checkpoint.remove_if_ours();

  Document document = describe_run(report, stopwatch.seconds());
  document.update(setting);
  document["output"] = options.output;
  outputs.finish(document);
  if (!report.step_seconds.empty()) log_info(summary_of(report));
  announce_done(options.ends_with_latents() ? request.latents_file : options.output, stopwatch);
  if (options.json) print_json(document);
}

}  // namespace sparsp::cli
