#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "announcements.hpp"
#include "checkpoints.hpp"
#include "documents.hpp"
#include "outputs.hpp"
#include "platform/file_names.hpp"
#include "platform/interrupts.hpp"
#include "progress_bar.hpp"
#include "support/require.hpp"

namespace sparsp::cli {
namespace {

/// Tells the user of a batch's jobs, and writes their reports and recordings.
class BatchLog {
 public:
  BatchLog(std::size_t jobs, const GenerateOptions& options) : jobs_(jobs), options_(options) {}

  Callbacks start(const Job& job, const Model& model, const CompletedRequest& completed,
                  const Pipeline& pipeline) {
    const std::vector files{job.named(options_.report), job.named(options_.recording)};
    require_outputs_apart(job, completed.request.frames.value_or(1), files, completed.files);
    make_folders_for(files);
    Started& own = started_.try_emplace(job.index, job, options_).first->second;
    own.setting = describe_setting(model.info(), completed, pipeline);
    const bool is_new_model =
        models_.insert(to_text(own.setting["loras"]) + model.info().path.string()).second;
    if (is_new_model) announce(model.info(), completed, pipeline, job.hardware);
    const std::string label = fmt::format("[{}/{}] ", job.index, jobs_);
    return {
        .on_progress = [this, label](const Progress& progress) { bar_.update(progress, label); },
        .on_telemetry = own.files.recorder(),
        .on_plan =
            [&own, is_new_model](const MemoryPlan& plan) {
              own.setting["memory_plan"] = describe_memory(plan);
              if (is_new_model) announce(plan);
            },
        .on_warning = std::bind_front(&BatchLog::warn_once, this)};
  }

  void write_side_files(const Job& job, const JobResult& result) {
    Started& own = started_.at(job.index);
    Document document = describe_run(result.report, result.report.seconds.total());
    document.update(own.setting);
    document["output"] = job.output;
    if (!result.encoder.empty()) document["encoder"] = result.encoder;
    own.files.finish_recording();
    own.files.write_report(document);
  }

  void end(const Job& job, const JobResult& result) {
    using enum JobResult::Status;
    Document entry = Document::parse(result_as_json(job, result));
    if (const auto own = started_.extract(job.index); own && result.status == made)
      entry["report"].update(own.mapped().setting);
    for (const std::string& warning : result.report.warnings) warn_once(warning);
    bar_.clear();
    const std::string name = fmt::format("[{}/{}] {}", job.index, jobs_, result_file(job).string());
    const std::string time = format_seconds(result.report.seconds.total());
    if (result.status == made)
      log_info(fmt::format("{}: made in {}, with seed {}", name, time, job.request.seed));
    if (result.status == skipped) log_info(name + ": already made");
    if (result.status == checked)
      log_info(fmt::format("{}: predicted to take {} alone", name, time));
    if (result.status == failed) {
      log_error(fmt::format("{}: {}", name, entry["error"].get<std::string>()));
      failures_.push_back(result.failure);
    }
    if (options_.json) results_[job.index] = entry;
  }

  /// Throws if any job has failed: InvalidArgument where only requests were at fault.
  void finish() const {
    Document list = Document::array();
    for (const auto& entry : results_) list.push_back(entry.second);
    if (options_.json) print_json({{"version", 1}, {"jobs", list}});
    if (failures_.empty()) return;
    const std::string message = fmt::format("{} of {} videos failed", failures_.size(), jobs_);
    for (const std::exception_ptr& failure : failures_) {
      try {
        std::rethrow_exception(failure);
      } catch (const InvalidArgument&) {
        continue;
      } catch (const std::exception&) {
        throw std::runtime_error(message);
      }
    }
    throw InvalidArgument(message);
  }

  void show(const PullProgress& progress) { bar_.update(progress); }

 private:
  struct Started {
    Started(const Job& job, const GenerateOptions& options) : files(job, options) {}

    SideFiles files;
    Document setting;
  };

  void warn_once(const std::string& warning) {
    if (std::ranges::count(logged_warnings(), warning) > 0) return;
    bar_.clear();
    log_warning(warning);
  }

  std::size_t jobs_;
  const GenerateOptions& options_;
  ProgressBar bar_;
  std::set<std::string> models_;
  std::map<int, Started> started_;
  std::map<int, Document> results_;
  std::vector<std::exception_ptr> failures_;
};

}  // namespace

void generate_batch(std::span<const Job> jobs, const GenerateOptions& options) {
  require(!launched_rank(), "a batch runs in one process; start it without a launcher");
  for (const std::filesystem::path& pattern : {options.report, options.recording}) {
    std::set<std::filesystem::path> names;
    for (const Job& job : jobs) {
      require(pattern.empty() || names.insert(job.named(pattern)).second,
              "each video needs its own {}; put {{seed}} or {{index}} in the name",
              pattern.string());
    }
  }
  BatchLog log(jobs.size(), options);
  catch_interrupts();
  try {
    run_jobs(jobs,
             {.on_start = std::bind_front(&BatchLog::start, &log),
              .on_made = std::bind_front(&BatchLog::write_side_files, &log),
              .on_end = std::bind_front(&BatchLog::end, &log),
              .on_pull = std::bind_front(&BatchLog::show, &log),
              .should_cancel = is_interrupted},
             options.dry_run);
  } catch (const Cancelled&) {
    throw Resumable("the same command goes on from here");
  }
  log.finish();
}

}  // namespace sparsp::cli
