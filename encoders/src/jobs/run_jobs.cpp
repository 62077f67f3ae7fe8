#include <list>
#include <mutex>
#include <set>

#include "finished_clips.hpp"
#include "platform/file_names.hpp"
#include "platform/name_claim.hpp"
#include "platform/same_file.hpp"
#include "support/json.hpp"

namespace sparsp {
namespace {

using Status = JobResult::Status;

OptionValues values_where(const Job& job, const std::function<bool(const Option&)>& is_meant) {
  OptionValues values;
  for (const Option& option : all_options()) {
    if (is_meant(option)) values[option.name] = option.get(job);
  }
  return values;
}

/// Jobs that one Pipeline can make, in the order of their first.
std::vector<std::vector<const Job*>> by_pipeline(std::span<const Job> jobs) {
  std::map<OptionValues, std::size_t> places;
  std::vector<std::vector<const Job*>> groups;
  for (const Job& job : jobs) {
    const auto [place, is_new] =
        places.try_emplace(values_where(job,
                                        [](const Option& option) {
                                          return option.scope == Option::Scope::model ||
                                                 option.scope == Option::Scope::hardware;
                                        }),
                           groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&job);
  }
  return groups;
}

void require_own_files(std::span<const Job> jobs) {
  std::map<std::filesystem::path, int> writers;
  std::vector<std::filesystem::path> outputs;
  std::set<std::filesystem::path> inputs;
  for (const Job& job : jobs) {
    require(!job.output.empty() || !job.request.latents_file.empty(),
            "name the videos to write with -o, as in -o 'out/{{seed}}.mp4'");
    for (const std::filesystem::path& file :
         {job.output, job.request.latents_file, job.request.checkpoint_file}) {
      if (file.empty()) continue;
      const int first = writers.try_emplace(file, job.index).first->second;
      require(first == job.index,
              "videos {} and {} would both go to {}; put {{seed}}, {{prompt}}, {{image}} or "
              "{{index}} in the name",
              first, job.index, file.string());
      outputs.push_back(file);
    }
    for (const ModelFile& file : job.inputs()) inputs.insert(file.path);
  }
  require_apart(outputs, {inputs.begin(), inputs.end()});
}

class JobRunner {
 public:
  JobRunner(const JobCallbacks& callbacks, bool only_checks)
      : callbacks_(callbacks), only_checks_(only_checks) {}

  void run(std::span<const Job* const> jobs) {
    constexpr std::size_t kOpenForEachRank = 8;
    std::optional<Model> model;
    std::optional<Pipeline> pipeline;
    if (const std::exception_ptr failure = failure_of([&] {
          const Job& job = *jobs[0];
          const PullCallbacks pulling{callbacks_.on_pull, callbacks_.should_cancel};
          const std::filesystem::path path =
              job.model.empty() ? demo_model() : locate_model(job.model, pulling);
          pipeline.emplace(model.emplace(path, locate_files(path, job.files, pulling)),
                           job.hardware);
        });
        !model || !pipeline) {
      for (const Job* job : jobs) tell(callbacks_.on_end, *job, {Status::failed, failure});
      return;
    }
    std::list<OpenJob> open;
    std::vector<BatchItem> items;
    for (const Job* const& job : jobs) {
      const std::size_t before = items.size();
      if (const auto failure =
              failure_of([&] { start(open.emplace_back(*job), *model, *pipeline, items); }))
        tell(callbacks_.on_end, *job, {Status::failed, failure});
      if (items.size() == before) open.pop_back();
      if (items.size() < kOpenForEachRank * pipeline->device_names().size() && &job != &jobs.back())
        continue;
      pipeline->generate(items);
      items.clear();
      open.clear();
    }
  }

 private:
  struct OpenJob {
    explicit OpenJob(Job own) : job(std::move(own)) {}

    Job job;
    std::unique_ptr<FinishedClip> clip;
    std::optional<NameClaim> claim;
    std::optional<ClipWriter> writer;
  };

  static std::exception_ptr failure_of(const std::function<void()>& work) {
    try {
      work();
      return nullptr;
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception&) {
      return std::current_exception();
    }
  }

  void tell(const std::function<void(const Job&, const JobResult&)>& callback, const Job& job,
            const JobResult& result) {
    const std::scoped_lock lock(mutex_);
    if (callback) callback(job, result);
  }

  template <typename Value>
  void take_turns(std::function<void(const Value&)>& callback) {
    if (!callback) return;
    callback = [this, inner = callback](const Value& value) {
      const std::scoped_lock lock(mutex_);
      inner(value);
    };
  }

  /// Jobs that differ in their seeds or prompts share their pictures.
  void read_inputs_once(Job& job, const ModelInfo& model) {
    OptionValues key = values_where(job, [](const Option& option) {
      return option.effect != Option::Effect::none || option.name == "extend" ||
             option.name == "preset";
    });
    key.erase("seed");
    key.erase("prompt");
    if (key != read_for_ || job.request.image || job.request.last_image || job.request.video) {
      RunSettings settings = job;
      read_inputs(settings, model);
      read_ = settings.request;
      read_for_ = key;
    }
    const auto inputs_of = [](Request& one) {
      return std::tie(one.image, one.last_image, one.video, one.width, one.height, one.fps);
    };
    inputs_of(job.request) = inputs_of(read_);
  }

  /// Adds an item, unless nothing is left to do.
  void start(OpenJob& open, const Model& model, const Pipeline& pipeline,
             std::vector<BatchItem>& items) {
    if (callbacks_.should_cancel && callbacks_.should_cancel()) throw Cancelled();
    Job& job = open.job;
    read_inputs_once(job, model.info());
    const CompletedRequest completed = complete_job(job, model);
    const std::string described =
        request_as_json(model.info(), completed.request, pipeline.precision(job.request));
    const FinishedClip& clip =
        *(open.clip = std::make_unique<FinishedClip>(job, completed.request, described));
    if (clip.is_there()) {
      if (!only_checks_) clean_up(clip);
      tell(callbacks_.on_end, job, {Status::skipped});
      return;
    }
    make_folders_for({job.output, job.request.latents_file});
    if (job.request.checkpoint_file.empty()) job.request.checkpoint_file = clip.checkpoint();
    require(!open.claim.emplace(job.request.checkpoint_file).is_contested(),
            "another run is making this video");
    if (!job.output.empty()) open.writer.emplace(job, model, completed, described);
    const Callbacks own = callbacks_for(
        open,
        callbacks_.on_start ? callbacks_.on_start(job, model, completed, pipeline) : Callbacks());
    if (only_checks_) {
      const Prediction prediction = pipeline.predict(job.request, own);
      tell(callbacks_.on_end, job,
           {.status = Status::checked,
            .report = {.seconds = prediction.seconds, .warnings = prediction.warnings}});
      return;
    }
    items.push_back(
        {job.request, own, [this, &open](const Report& report, const std::exception_ptr& failure) {
           end(open, {Status::made, failure, report});
         }});
  }

  Callbacks callbacks_for(OpenJob& open, Callbacks own) {
    take_turns(own.on_progress);
    take_turns(own.on_telemetry);
    take_turns(own.on_preview);
    take_turns(own.on_plan);
    take_turns(own.on_warning);
    own.should_cancel = callbacks_.should_cancel;
    if (!open.writer) {
      own.on_frame = nullptr;
      // The latents appear right after the last step.
      own.on_progress = [&open, told = own.on_progress](const Progress& progress) {
        if (told) told(progress);
        if (progress.stage == Stage::denoise && progress.done == progress.total)
          open.clip->expect();
      };
      return own;
    }
    ClipWriter& writer = *open.writer;
    writer.receive(own);
    own.on_plan = [&writer, told = own.on_plan](const MemoryPlan& plan) {
      writer.follow(plan);
      if (told) told(plan);
    };
    return own;
  }

  static void clean_up(const FinishedClip& clip) {
    clip.confirm();
    std::error_code error;
    remove(clip.checkpoint(), error);
  }

  void end(OpenJob& open, JobResult result) {
    const auto finish = [&] {
      if (open.writer) result.encoder = open.writer->encoder();
      tell(callbacks_.on_made, open.job, result);
      if (open.writer) {
        open.clip->expect();
        if (const auto warning = open.writer->finish()) result.report.warnings.push_back(*warning);
      }
      clean_up(*open.clip);
    };
    if (!result.failure) result.failure = failure_of(finish);
    if (result.failure) result.status = Status::failed;
    open.writer.reset();
    tell(callbacks_.on_end, open.job, result);
  }

  const JobCallbacks& callbacks_;
  bool only_checks_;
  std::mutex mutex_;
  OptionValues read_for_;
  Request read_;
};

}  // namespace

void run_jobs(std::span<const Job> jobs, const JobCallbacks& callbacks, bool only_checks) {
  require_own_files(jobs);
  for (const std::vector<const Job*>& group : by_pipeline(jobs))
    JobRunner(callbacks, only_checks).run(group);
}

std::string result_as_json(const Job& job, const JobResult& result) {
  using Document = nlohmann::ordered_json;
  constexpr std::array kStatuses{"made", "skipped", "checked", "failed"};
  Document document{{"index", job.index},
                    {"status", kStatuses.at(static_cast<std::size_t>(result.status))},
                    {"output", job.output.empty() ? job.request.latents_file : job.output},
                    {"seed", job.request.seed}};
  try {
    if (result.failure) std::rethrow_exception(result.failure);
  } catch (const std::exception& error) {
    document["error"] = error.what();
  }
  const Document report = Document::parse(report_as_json(result.report));
  if (result.status == Status::made) document["report"] = report;
  if (result.status == Status::checked) document["predicted_seconds"] = report["seconds"];
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace sparsp
