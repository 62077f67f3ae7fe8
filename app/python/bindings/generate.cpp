#include <mutex>

#include "bindings.hpp"
#include "platform/file_names.hpp"
#include "sparsp/jobs.hpp"
#include "support/require.hpp"

namespace sparsp::python {
namespace {

using Pixels = nb::ndarray<const std::uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
/// By the option that they stand in for.
using Pictures = std::map<std::string, std::vector<Pixels>>;

/// The latest model, which stays loaded for the next video.
class KeptPipeline {
 public:
  std::pair<const Model&, Pipeline&> open(const Job& job, const PullCallbacks& pulling) {
    OptionValues key;
    for (const Option& option : all_options()) {
      if (option.scope == Option::Scope::model || option.scope == Option::Scope::hardware)
        key[option.name] = option.get(job);
    }
    key["folder"] = {std::filesystem::current_path()};
    if (!pipeline_ || key != key_ || times_ != file_times()) {
      close();
      const std::filesystem::path path =
          job.model.empty() ? demo_model() : locate_model(job.model, pulling);
      model_ = std::make_unique<Model>(path, locate_files(path, job.files, pulling));
      pipeline_ = std::make_unique<Pipeline>(*model_, job.hardware);
      key_ = key;
      times_ = file_times();
    }
    return {*model_, *pipeline_};
  }

  void close() {
    pipeline_.reset();
    model_.reset();
  }

  std::mutex mutex;

 private:
  [[nodiscard]] std::vector<std::filesystem::file_time_type> file_times() const {
    std::vector<std::filesystem::file_time_type> times;
    std::error_code error;
    for (const ModelFile& file : model_->info().files)
      times.push_back(last_write_time(file.path, error));
    return times;
  }

  OptionValues key_;
  std::vector<std::filesystem::file_time_type> times_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Pipeline> pipeline_;
};

KeptPipeline& kept_pipeline() {
  static auto* const kept = new KeptPipeline;  // CUDA may end before a static would
  return *kept;
}

/// What the work has to tell Python, which hears it on its own thread.
class Mailbox {
 public:
  [[nodiscard]] Callbacks callbacks() {
    return {.on_progress =
                [this](const Progress& progress) {
                  const std::scoped_lock lock(mutex_);
                  progress_.push_back(progress);
                },
            .on_warning =
                [this](const std::string& warning) {
                  const std::scoped_lock lock(mutex_);
                  warnings_.push_back(warning);
                }};
  }

  void deliver(const nb::callable& on_progress, const nb::callable& on_warning) {
    constexpr std::array kStages{"encode", "load", "denoise", "decode"};
    std::unique_lock lock(mutex_);
    const auto progress = std::exchange(progress_, {});
    const auto warnings = std::exchange(warnings_, {});
    lock.unlock();
    for (const std::string& warning : warnings) on_warning(as_text(warning));
    for (const auto& [stage, done, total] : progress)
      on_progress(kStages.at(static_cast<std::size_t>(stage)), done, total);
  }

 private:
  std::mutex mutex_;
  std::vector<Progress> progress_;
  std::vector<std::string> warnings_;
};

void give_pictures(const Pictures& pictures, Request& request) {
  for (const auto& [name, frames] : pictures) {
    SourceVideo video;
    for (const Pixels& frame : frames)
      video.frames.push_back({static_cast<int>(frame.shape(1)),
                              static_cast<int>(frame.shape(0)),
                              {frame.data(), frame.data() + frame.size()}});
    if (name == "video") {
      request.video = std::make_shared<SourceVideo>(std::move(video));
    } else {
      (name == "image" ? request.image : request.last_image) =
          std::make_shared<Image>(video.frames.at(0));
    }
  }
}

struct Frames {
  std::vector<std::uint8_t> rgb;
  std::size_t count = 0, height = 0, width = 0;
  std::vector<float> sound;  ///< [side][sample]
  int sample_rate = 0;
};

void make_one(Job job, Callbacks callbacks, Frames& frames) {
  require(job.extend.empty() || !job.output.empty(), "extend needs an output to write");
  const auto [model, pipeline] =
      kept_pipeline().open(job, {.should_cancel = callbacks.should_cancel});
  read_inputs(job, model.info());
  const CompletedRequest completed = complete_job(job, model);
  make_folders_for({job.output, job.request.latents_file});
  if (job.output.empty()) {
    callbacks.on_frame = [&](const Frame& frame) {
      frames.rgb.insert(frames.rgb.end(), frame.rgb.begin(), frame.rgb.end());
      std::tie(frames.count, frames.height, frames.width) =
          std::tuple(frame.index + 1, frame.height, frame.width);
    };
    callbacks.on_sound = [&](const Sound& sound) {
      for (const auto side : {sound.left, sound.right})
        frames.sound.insert(frames.sound.end(), side.begin(), side.end());
      frames.sample_rate = sound.sample_rate;
    };
    pipeline.generate(job.request, callbacks);
    return;
  }
  ClipWriter writer(
      job, model, completed,
      request_as_json(model.info(), completed.request, pipeline.precision(job.request)));
  writer.receive(callbacks);
  callbacks.on_plan = std::bind_front(&ClipWriter::follow, &writer);
  pipeline.generate(job.request, callbacks);
  if (const auto warning = writer.finish()) callbacks.on_warning(*warning);
}

void make_batch(std::span<const Job> jobs, const Callbacks& callbacks) {
  kept_pipeline().close();
  std::exception_ptr first_failure;
  run_jobs(jobs, {.on_start = [&](const auto&...) { return callbacks; },
                  .on_end =
                      [&](const Job&, const JobResult& result) {
                        if (!first_failure) first_failure = result.failure;
                      },
                  .should_cancel = callbacks.should_cancel});
  if (first_failure) std::rethrow_exception(first_failure);
}

/// Returns the frames, the file, or a batch's files.
nb::object generate(const Options& options, const Pictures& pictures,
                    const nb::callable& on_progress, const nb::callable& on_warning,
                    const nb::callable& on_sound) {
  const OptionValues values = values_of(options);
  std::vector<Job> jobs = list_jobs(values);
  Request given;
  give_pictures(pictures, given);
  for (Job& job : jobs) {
    if (given.image) std::tie(job.request.image, job.image) = std::tuple(given.image, "");
    if (given.last_image)
      std::tie(job.request.last_image, job.last_image) = std::tuple(given.last_image, "");
    if (given.video) std::tie(job.request.video, job.video) = std::tuple(given.video, "");
  }
  const bool is_batch = jobs.size() > 1 || values.contains("jobs");
  Mailbox mailbox;
  auto frames = std::make_unique<Frames>();
  run_interruptibly(
      [&](const std::function<bool()>& should_cancel) {
        const std::scoped_lock lock(kept_pipeline().mutex);
        Callbacks callbacks = mailbox.callbacks();
        callbacks.should_cancel = should_cancel;
        is_batch ? make_batch(jobs, callbacks) : make_one(jobs[0], callbacks, *frames);
      },
      [&] { mailbox.deliver(on_progress, on_warning); });
  if (is_batch) {
    nb::list files;
    for (const Job& job : jobs)
      files.append(job.output.empty() ? job.request.latents_file : job.output);
    return files;
  }
  if (!jobs[0].output.empty()) return nb::cast(jobs[0].output);
  Frames& made = *frames;
  const nb::capsule owner(frames.release(),
                          [](void* own) noexcept { delete static_cast<Frames*>(own); });
  if (made.sample_rate > 0)
    on_sound(nb::ndarray<nb::numpy, float>(made.sound.data(), {2, made.sound.size() / 2}, owner),
             made.sample_rate);
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(
      made.rgb.data(), {made.count, made.height, made.width, 3}, owner));
}

}  // namespace

void bind_generate(nb::module_& module) {
  module.def("generate", generate);
  module.def(
      "unload",
      [] {
        const std::scoped_lock lock(kept_pipeline().mutex);
        kept_pipeline().close();
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace sparsp::python
