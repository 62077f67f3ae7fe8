#include "ui/jobs/engine.hpp"

#include <QDir>
#include <QElapsedTimer>

#include "sparsp/errors.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/saved_run.hpp"
#include "ui/jobs/clip.hpp"

namespace sparsp::ui {
namespace {

QImage image_of(const Frame& frame) {
  return QImage(frame.rgb.data(), frame.width, frame.height, qsizetype{3} * frame.width,
                QImage::Format_RGB888)
      .convertToFormat(QImage::Format_RGBX8888);
}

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
  const QJsonObject wanted =
      to_json({.model = settings.model, .files = settings.files, .hardware = settings.hardware});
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
}

void Engine::generate(Job& job) {
  QElapsedTimer clock;
  QElapsedTimer stage_clock;
  Progress stage_start;
  clock.start();

  load(job.settings);
  // A checkpoint knows what the run's defaults were when it began.
  const std::optional<SavedRun> saved = QFile::exists(job.checkpoint_file())
                                            ? read_saved_run(path_of(job.checkpoint_file()))
                                            : std::nullopt;
  Request request = model_->complete(saved ? saved->request : whole_request(job.settings)).request;
  request.checkpoint_file.clear();
  if (!job.asked) job.asked = job.settings;
  job.settings.request = request;
  job.settings.request.image.reset();
  request.checkpoint_file = path_of(job.checkpoint_file());
  job.settings.hardware.precision = pipeline_->precision(request);
  QDir().mkpath(job.frame_folder());
  OptionalRecording recording(job.recording_file());
  const auto show = [&](const Frame& frame, const QImage& picture) {
    const bool is_shared = mailbox_.post(frame);
    const std::scoped_lock lock(mutex_);
    status_.picture = picture;
    status_.is_shared = is_shared;
  };
  Callbacks callbacks{.should_cancel = [this] { return is_cancelled_.load(); }};
  callbacks.on_progress = [&](const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    status_.download.reset();
    status_.progress = progress;
    status_.seconds_left.reset();
    if (!stage_clock.isValid() || progress.stage != stage_start.stage) {
      stage_start = progress;
      stage_clock.start();
    } else if (progress.done > stage_start.done) {
      status_.seconds_left = 1e-3 * static_cast<double>(stage_clock.elapsed()) *
                             (progress.total - progress.done) / (progress.done - stage_start.done);
    }
  };
  callbacks.on_frame = [&](const Frame& frame) {
    constexpr int kLightCompression = 80;
    const QImage image = image_of(frame);
    if (!image.save(job.frame_file(frame.index), "PNG", kLightCompression)) {
      throw std::runtime_error(
          ("cannot write " + job.frame_file(frame.index) + "; is the disk full?").toStdString());
    }
    show(frame, image);
  };
  callbacks.on_sound = [&](const Sound& sound) { save_sound(job, sound); };
  callbacks.on_plan = [&](const MemoryPlan& plan) {
    const std::scoped_lock lock(mutex_);
    for (const std::string& note : plan.notes) status_.notes << QString::fromStdString(note);
  };
  callbacks.on_telemetry = [&](const Telemetry& events) { recording.write(events); };
  callbacks.on_preview = [&](const Frame& frame) { show(frame, image_of(frame)); };
  const Report report = pipeline_->generate(request, callbacks);
  job.error = recording.finish();
  QFile::remove(job.checkpoint_file());
  job.bytes_moved = total_of(report.traffic);
  job.comment = QString::fromStdString(
      request_as_json(model_->info(), request, job.settings.hardware.precision));
  job.seconds = 1e-3 * static_cast<double>(clock.elapsed());
}

Job Engine::run(Job job) {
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
