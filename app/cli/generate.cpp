#include <nlohmann/json.hpp>

#include "announcements.hpp"
#include "checkpoints.hpp"
#include "documents.hpp"
#include "outputs.hpp"
#include "platform/file_names.hpp"
#include "platform/interrupts.hpp"
#include "progress_bar.hpp"

namespace sparsp::cli {
namespace {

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

Report run_with_progress(Pipeline& pipeline, const Request& request, ClipWriter* video,
                         Callbacks callbacks) {
  ProgressBar bar;
  callbacks.on_progress = [&](const Progress& progress) { bar.update(progress); };
  callbacks.on_warning = [&](const std::string& warning) {
    bar.clear();
    log_warning(warning);
  };
  if (video != nullptr) video->receive(callbacks);
  return pipeline.generate(request, callbacks);
}

}  // namespace

void generate(Job job, const GenerateOptions& options) {
  const Stopwatch stopwatch;
  const bool is_follower = join_launcher(job.hardware);
  Request& request = job.request;
  const Model model = open_model(job);
  read_inputs(job, model.info());
  const CompletedRequest completed = complete_job(job, model);
  if (is_follower) {
    Pipeline pipeline(model, job.hardware, request);
    catch_interrupts();
    follow(pipeline, request, options);
    return;
  }
  std::vector others{job.named(options.report), job.named(options.recording), request.latents_file};
  make_folders_for(others);
  make_folders_for({job.output});
  const RunCheckpoint checkpoint(job, options);
  const bool lacks_saved_run = !request.checkpoint_file.empty() && !options.has_saved_run;
  others.push_back(request.checkpoint_file = checkpoint.file());
  require_outputs_apart(job, completed.request.frames.value_or(1), others, completed.files);
  Pipeline pipeline(model, job.hardware, request);
  catch_interrupts();
  Document setting = describe_setting(model.info(), completed, pipeline);
  const auto video = job.output.empty() ? nullptr
                                        : std::make_unique<ClipWriter>(job, model, completed,
                                                                       to_text(setting["request"]));
  if (video) setting["request"] = Document::parse(video->request());
  SideFiles side_files(job, options);
  // Not sooner: a request that is refused gets one line, and nothing else.
  const auto on_plan = [&](const MemoryPlan& plan) {
    if (video) video->follow(plan);
    checkpoint.warn_of_earlier_run();
    if (lacks_saved_run)
      log_warning(checkpoint.file().string() + " does not exist yet, so the run starts afresh");
    announce(model.info(), completed, pipeline, job.hardware);
    announce(plan);
    setting["memory_plan"] = describe_memory(plan);
  };
  if (options.dry_run) {
    Callbacks wanted;
    if (video || request.latents_file.empty()) wanted.on_frame = [](const Frame&) {};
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
    report = run_with_progress(pipeline, request, video.get(),
                               {.should_cancel = is_interrupted,
                                .on_telemetry = side_files.recorder(),
                                .on_plan = on_plan});
    if (const auto warning = video ? video->finish() : std::nullopt) log_warning(*warning);
  } catch (const std::exception&) {
    if (!setting.contains("memory_plan")) throw;
    checkpoint.rethrow_with_advice();
  }
  side_files.finish_recording();
  checkpoint.remove_if_ours();

  Document document = describe_run(report, stopwatch.seconds());
  document.update(setting);
  document["output"] = job.output;
  if (video) document["encoder"] = video->encoder();
  document["warnings"] = logged_warnings();
  side_files.write_report(document);
  document["warnings"] = logged_warnings();
  if (!report.step_seconds.empty()) log_info(summary_of(report));
  announce_done(result_file(job), stopwatch);
  if (options.json) print_json(document);
}

}  // namespace sparsp::cli
