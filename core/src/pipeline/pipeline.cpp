#include "sparsp/pipeline.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "device/profiler_range.hpp"
#include "models/image_scaling.hpp"
#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
#include "pipeline/resident_weights.hpp"
#include "support/bytes.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// The caller's callbacks, with the empty ones made harmless.
class Observer {
 public:
  explicit Observer(const Callbacks& callbacks) : callbacks_(callbacks) {}

  void check_cancelled() const {
    if (callbacks_.should_cancel && callbacks_.should_cancel()) throw Cancelled();
  }

  void progress(Stage stage, int done, int total) const {
    check_cancelled();
    if (callbacks_.on_progress) callbacks_.on_progress({stage, done, total});
  }

  void frame(const Frame& frame) const {
    if (callbacks_.on_frame) callbacks_.on_frame(frame);
  }

  [[nodiscard]] const Callbacks& callbacks() const { return callbacks_; }

 private:
  const Callbacks& callbacks_;
};

template <typename Work>
double timed(const char* name, const Work& work) {
  const ProfilerRange range(name);
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

/// Whatever would make the processes of a job fall out of step if they disagreed on it.
std::string describe_job(const Job& job, const ModelInfo& model, const Latents& noise,
                         bool is_traced) {
  const Request& request = job.completed.request;
  const std::hash<std::string_view> hash;
  ModelInfo nameless = model;  // each host may keep the model under another name
  nameless.name.clear();
  const std::string rest = fmt::format(
      "{} {} {} {} {} {} {} {}", request_as_json(nameless, request, Precision::automatic),
      fmt::join(job.prompts.front().ids, ","), fmt::join(job.prompts.back().ids, ","),
      static_cast<int>(request.strategy), job.shape.heads, job.shape.layers,
      hash(text_of_values(noise.values())),
      request.image ? hash(text_of_values(request.image->rgb)) : 0);
  return fmt::format("{}x{}x{} in {} steps, seed {}, {}{} (request {:04x})", job.size.width,
                     job.size.height, job.size.frames, job.size.steps, request.seed,
                     request.sparsity, is_traced ? ", recorded" : "", hash(rest) & 0xFFFFU);
}

void require_finite(const Latents& latents, int step, int steps) {
  if (std::ranges::all_of(latents.values(), [](float x) { return std::isfinite(x); })) return;
  throw std::runtime_error(fmt::format(
      "the transformer gave a NaN or an infinity at step {} of {}; its weights may be damaged",
      step + 1, steps));
}

/// What the encoders made of a request.
struct Conditions {
  std::vector<Prompt> prompts;
  EncodedImage image;
};

}  // namespace

struct Pipeline::State : Machinery {
  State(Model checked_model, const Hardware& hardware)
      : Machinery(hardware),
        model(std::move(checked_model)),
        files(*model.state_->files),
        weights(files, *this) {}

  [[nodiscard]] Conditions encode(const Job& job, const Observer& observer) const {
    Device& device = *devices.whole;
    device.make_current();
    Conditions conditions{files.encode_text(device, type, job.prompts, [&](int done, int total) {
      observer.progress(Stage::encode_text, done, total);
    })};
    if (const auto& image = job.completed.request.image) {
      conditions.image = files.encode_image(
          device, type,
          job.crops_image ? crop_to_aspect(*image, job.size.width, job.size.height) : *image,
          job.shape.grid, [&] { observer.check_cancelled(); });
    }
    for (Prompt& prompt : conditions.prompts) {
      prompt.image_states = conditions.image.states;
      prompt.guidance = job.size.guidance;
    }
    return conditions;
  }

  void denoise(const Job& job, Conditions conditions, Latents& latents, const Observer& observer,
               Report& report) {
    const int steps = job.shape.steps;
    const Request& request = job.completed.request;
    const auto check_cancelled = [&] { observer.check_cancelled(); };
    auto& [input, first_frame, states] = conditions.image;
    observer.progress(Stage::denoise, 0, steps);
    Denoiser denoiser(
        *fabric, files.architecture, type,
        {job.shape, job.pattern, std::move(conditions.prompts), job.prompts[0].joint_tokens,
         first_frame.has_value()},
        {request.strategy, request.wire, check_cancelled, observer.callbacks().on_telemetry,
         request.qk, true, std::ranges::min(job.guidances) > 1});
    Solver solver(job.solver, steps);
    if (first_frame) latents.overlay(*first_frame);
    for (int step = 0, expert = -1; step < steps; ++step) {
      const float timestep = solver.timestep(step);
      if (std::exchange(expert, files.expert_at(timestep)) != files.expert_at(timestep))
        denoiser.use_weights([&] { return weights.load(expert, check_cancelled); });
      report.step_seconds.push_back(timed("step", [&] {
        const double guidance = job.guidances.at(expert);
        const bool is_guided = job.size.is_guided && guidance > 1;
        if (input) input->overlay(latents);
        const auto velocities = denoiser.predict(
            step, timestep, (input ? *input : latents).values(), is_guided ? 2 : 1);
        if (is_guided) apply_guidance(velocities[0], velocities[1], guidance);
        if (observer.callbacks().on_preview && is_first()) {
          Latents guess = first_frame.value_or(latents.first_frame());
          if (!first_frame) solver.guess_clean(step, velocities[0], guess.values());
          preview(guess, step, observer.callbacks().on_preview);
        }
        solver.advance(step, velocities[0], latents.values());
        if (first_frame) latents.overlay(*first_frame);
        require_finite(latents, step, steps);
      }));
      observer.progress(Stage::denoise, step + 1, steps);
    }
    denoiser.describe(report);
  }

  void preview(const Latents& first_frame, int step,
               const std::function<void(const Frame&)>& on_preview) const {
    stream_frames(std::array{weights.decoders()[0]}, first_frame, [&](Frame frame) {
      if (std::exchange(frame.index, step) == 0) on_preview(frame);
    });
  }

  void decode(const Job& job, const Latents& latents, const Observer& observer) const {
    observer.progress(Stage::decode, 0, job.size.frames);
    stream_frames(weights.decoders(), latents, [&](const Frame& frame) {
      observer.frame(frame);
      observer.progress(Stage::decode, frame.index + 1, job.size.frames);
    });
  }

  [[nodiscard]] std::vector<std::uint64_t> peak_memory() const {
    std::vector<std::uint64_t> peaks;
    peaks.reserve(devices.ranks.size());
    for (const auto& device : devices.ranks) peaks.push_back(device->memory_use().peak);
    fabric->gather(peaks);
    return peaks;
  }

  Report generate(const Request& request, const Callbacks& callbacks) {
    const Job job(files, request);
    require_support_for(request.qk);
    std::optional<PendingFile> latents_file;
    if (!request.latents_file.empty() && is_first()) latents_file.emplace(request.latents_file);
    Latents latents(job.shape.grid, files.architecture.latents);
    request.noise_file.empty() ? latents.draw_noise(request.seed)
                               : latents.load(request.noise_file);
    if (cluster)
      cluster->require_same(describe_job(job, files.info, latents, bool(callbacks.on_telemetry)));

    const Observer observer(callbacks);
    for (const auto& device : devices.ranks)
      device->memory_use().peak = device->memory_use().now.load();
    Report report;
    Conditions conditions;
    report.seconds.encode_text = timed("encode text", [&] { conditions = encode(job, observer); });
    report.seconds.load = timed("load", [&] {
      observer.progress(Stage::load, 0, 1);
      weights.load(0, [&] { observer.check_cancelled(); });
      observer.progress(Stage::load, 1, 1);
    });
    report.seconds.denoise =
        timed("denoise", [&] { denoise(job, std::move(conditions), latents, observer, report); });
    report.peak_memory_bytes = peak_memory();
    if (!is_first()) return report;
    if (latents_file) latents.save(*latents_file);
    report.seconds.decode = timed("decode", [&] { decode(job, latents, observer); });
    for (int rank = 0; rank < count_of(devices.ranks); ++rank)
      report.peak_memory_bytes[rank] = devices.ranks[rank]->memory_use().peak;
    return report;
  }

  Model model;
  const VideoModel& files;
  ResidentWeights weights;
};

Pipeline::Pipeline(Model model, const Hardware& hardware)
    : state_(std::make_unique<State>(std::move(model), hardware)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

std::vector<std::string> Pipeline::device_names() const { return state_->fabric->names(); }

std::string Pipeline::transport_name() const { return state_->fabric->routes(); }

Precision Pipeline::precision() const { return state_->precision(); }

Report Pipeline::generate(const Request& request, const Callbacks& callbacks) {
  try {
    return state_->generate(request, callbacks);
  } catch (const std::exception& error) {
    if (state_->cluster) state_->cluster->leave(error.what());
    throw;
  }
}

}  // namespace sparsp
