#include "ui/jobs/engine.hpp"

#include <QElapsedTimer>
#include <QFile>

#include "sparsp/errors.hpp"
#include "sparsp/jobs.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/saved_run.hpp"
#include "ui/jobs/clip.hpp"

namespace sparsp::ui {
namespace {

/// A recording that stops at its first failure, which must not cost the video.
class OptionalRecording {
 public:
  explicit OptionalRecording(const QString& file) {
    attempt([&] { writer_ = std::make_unique<RecordingWriter>(path_of(file)); });
  }

  void write(const Telemetry& events) {
    if (writer_) attempt([&] { writer_->write(events); });
  }

  /// Returns why it failed, if it did.
  QString finish() {
    if (writer_) attempt([&] { writer_->finish(); });
    return failure_;
  }

 private:
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const std::runtime_error& error) {
      failure_ = "The video is whole, but its recording is not: " + QString::fromUtf8(error.what());
      writer_.reset();
    }
  }

  std::unique_ptr<RecordingWriter> writer_;
  QString failure_;
};

}  // namespace

void Engine::start(const Job& job) {
  is_cancelled_ = false;
  const std::scoped_lock lock(mutex_);
  status_ = {};
  task_.start([this, job] { return run(job); });
}

Engine::Status Engine::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

std::optional<Job> Engine::poll() {
  const auto outcome = task_.poll();
  return outcome ? std::optional(outcome->result) : std::nullopt;
}

void Engine::load(const RunSettings& settings) {
  const QJsonObject wanted{{"weights", weights_of(settings)},
                           {"hardware", to_json({.hardware = settings.hardware})}};
  if (pipeline_ && wanted == loaded_) return;
  pipeline_.reset();  // first, or both models would need the cards at once
  const auto on_progress = [&](const PullProgress& progress) {
    const std::scoped_lock lock(mutex_);
    status_.download = progress;
  };
  const PullCallbacks callbacks{on_progress, [this] { return is_cancelled_.load(); }};
  const std::filesystem::path path =
      locate_model(settings.model.empty() ? path_of(demo_model_) : settings.model, callbacks);
  model_ = std::make_unique<Model>(path, locate_files(path, settings.files, callbacks));
  pipeline_ = std::make_unique<Pipeline>(*model_, settings.hardware);
  loaded_ = wanted;
  has_weights_ = false;
}

Engine::Forecast Engine::predict(const RunSettings& settings) {
  const std::scoped_lock lock(pipeline_mutex_);
  load(settings);
  RunSettings read = settings;
  read_inputs(read, model_->info());
  const auto ignore = [](const Frame&) {};
  Prediction prediction =
      pipeline_->predict(read.request, {.on_frame = ignore, .on_preview = ignore});
  if (has_weights_ && prediction.memory.keeps_weights) prediction.seconds.load = 0;
  return {prediction, pipeline_->precision(read.request),
          static_cast<int>(pipeline_->device_names().size())};
}

void Engine::show(const Frame& frame, const QImage& picture) {
  const bool is_shared = mailbox_.post(frame);
  const std::scoped_lock lock(mutex_);
  status_.picture = picture;
  status_.is_shared = is_shared;
}

Callbacks Engine::status_callbacks() {
  const auto on_progress = [this, clock = QElapsedTimer(),
                            start = Progress()](const Progress& progress) mutable {
    const std::scoped_lock lock(mutex_);
    status_.download.reset();
    status_.progress = progress;
    status_.seconds_left.reset();
    if (!clock.isValid() || progress.stage != start.stage) {
      start = progress;
      clock.start();
    } else if (progress.done > start.done) {
      status_.seconds_left = 1e-3 * static_cast<double>(clock.elapsed()) *
                             (progress.total - progress.done) / (progress.done - start.done);
    }
  };
  return {.on_progress = on_progress,
          .should_cancel = [this] { return is_cancelled_.load(); },
          .on_preview = [this](const Frame& frame) { show(frame, image_of(frame)); }};
}

void Engine::generate(Job& job) {
  QElapsedTimer clock;
  clock.start();
  load(job.settings);
  sparsp::Job run{job.settings};
  read_inputs(run, model_->info());
  // A checkpoint knows what the run's defaults were when it began.
  if (QFile::exists(job.checkpoint_file())) {
    if (const auto saved = read_saved_run(path_of(job.checkpoint_file())))
      run.request = saved->request;
  }
  const CompletedRequest completed = complete_job(run, *model_);
  Request request = completed.request;
  request.checkpoint_file = path_of(job.checkpoint_file());
  const Precision precision = pipeline_->precision(request);

  if (!job.asked) job.asked = job.settings;
  Request& kept = job.settings.request = completed.request;
  kept.checkpoint_file.clear();
  kept.image = kept.last_image = nullptr;
  kept.video = nullptr;
  job.settings.hardware.precision = precision;
  job.video = name_of_path(run.named("{prompt}-{seed}.mp4"));
  run.output = path_of(job.video_file());
  run.request.overwrite = true;

  ClipWriter writer(run, *model_, completed, request_as_json(model_->info(), request, precision));
  OptionalRecording recording(job.recording_file());
  Callbacks callbacks = status_callbacks();
  writer.receive(callbacks);
  callbacks.on_frame = [&, write = callbacks.on_frame](const Frame& frame) {
    write(frame);
    const QImage image = image_of(frame);
    if (frame.index == request.frames.value_or(0) / 2) save_thumbnail(job, image);
    show(frame, image);
  };
  callbacks.on_plan = [&](const MemoryPlan& plan) {
    writer.follow(plan);
    job.times = {.decoding_gain = plan.decoding_gain};
    for (const std::string& note : plan.notes) job.times.notes << QString::fromStdString(note);
    const std::scoped_lock lock(mutex_);
    status_.notes = job.times.notes;
  };
  callbacks.on_telemetry = [&](const Telemetry& events) { recording.write(events); };
  const Report report = pipeline_->generate(request, callbacks);
  has_weights_ = true;
  writer.finish();
  job.error = recording.finish();
  QFile::remove(job.checkpoint_file());
  job.bytes_moved = total_of(report.traffic);
  job.times.stages = report.seconds;
  job.comment = QString::fromStdString(writer.request());
  job.seconds = 1e-3 * static_cast<double>(clock.elapsed());
}

Job Engine::run(Job job) {
  const std::scoped_lock lock(pipeline_mutex_);
  try {
    generate(job);
    job.state = JobState::done;
  } catch (const Cancelled&) {
    job.state = JobState::cancelled;
    if (job.settings.hardware.transport == TransportKind::nccl) pipeline_.reset();
  } catch (const std::bad_alloc&) {
    job.error = "the computer is out of memory; ask for a smaller or shorter video";
  } catch (const std::exception& error) {
    job.error = QString::fromUtf8(error.what());
  }
  if (job.state != JobState::done && !job.error.isEmpty()) {
    job.state = JobState::failed;
    pipeline_.reset();
  }
  return job;
}

}  // namespace sparsp::ui
