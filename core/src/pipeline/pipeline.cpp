#include "sparsp/pipeline.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <utility>

#include "device/profiler_range.hpp"
#include "pipeline/denoiser.hpp"
#include "pipeline/frame_stream.hpp"
#include "pipeline/job.hpp"
#include "pipeline/machinery.hpp"
#include "pipeline/model_state.hpp"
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
std::string describe_job(const Job& job, const wan::TransformerConfig& model, const Latents& noise,
                         bool is_traced) {
  const Request& request = job.completed.request;
  const std::hash<std::string_view> hash;
  const std::string rest =
      fmt::format("{} {} {} {} {} {} {} {} {} {} {}", fmt::join(job.prompts.front(), ","),
                  fmt::join(job.prompts.back(), ","), job.size.guidance, job.solver.shift,
                  static_cast<int>(job.solver.sampler), static_cast<int>(request.strategy),
                  static_cast<int>(request.wire), static_cast<int>(request.qk), model.heads,
                  model.layers, hash(text_of_values(noise.values())));
  return fmt::format("{}x{}x{} in {} steps, seed {}, {}{} (request {:04x})", job.size.width,
                     job.size.height, job.size.frames, job.size.steps, request.seed,
                     request.sparsity, is_traced ? ", recorded" : "", hash(rest) & 0xFFFFU);
}

struct OnCard {
  std::unique_ptr<wan::TransformerWeights> transformer;
  std::unique_ptr<wan::DecoderWeights> decoder;
};

}  // namespace

struct Pipeline::State : Machinery {
  State(Model checked_model, const Hardware& hardware)
      : Machinery(hardware), model(std::move(checked_model)), files(model.state_->files) {}

  [[nodiscard]] std::vector<std::vector<float>> encode_text(const Job& job,
                                                            const Observer& observer) const {
    const int layers = files.text_encoder.layers();
    observer.progress(Stage::encode_text, 0, layers);
    devices.whole->make_current();
    return files.text_encoder.encode(*devices.whole, type, job.prompts, [&](int done) {
      observer.progress(Stage::encode_text, done, layers);
    });
  }

  /// Loads one copy of the weights to each card, all cards at once.
  LoadedWeights load(const Observer& observer) {
    observer.progress(Stage::load, 0, 1);
    const std::vector<Device*> loaders = devices.wholes();
    for (const Device* device : loaders) on_cards.try_emplace(device->info().card);
    Team(loaders).run([&](int index) {
      OnCard& held = on_cards.at(loaders[index]->info().card);
      if (!held.transformer) {
        WeightLoader loader(files.transformer_files, *loaders[index], type,
                            [&] { observer.check_cancelled(); });
        held.transformer =
            std::make_unique<wan::TransformerWeights>(loader, files.transformer, product_type);
      }
      if (!held.decoder && is_first()) {
        WeightLoader loader(files.vae_files, *loaders[index], type);
        held.decoder = std::make_unique<wan::DecoderWeights>(loader, files.vae);
      }
    });
    observer.progress(Stage::load, 1, 1);
    LoadedWeights weights;
    for (const Device* device : fabric->devices()) {
      weights.push_back(device != nullptr ? on_cards[device->info().card].transformer.get()
                                          : nullptr);
    }
    return weights;
  }

  void denoise(const Job& job, const LoadedWeights& weights,
               const std::vector<std::vector<float>>& prompts, Latents& latents,
               const Observer& observer, Report& report) const {
    const int steps = job.shape.steps;
    observer.progress(Stage::denoise, 0, steps);
    const Request& request = job.completed.request;
    Denoiser denoiser(*fabric, weights, job.pattern, job.shape, prompts,
                      {request.strategy, request.wire, [&] { observer.check_cancelled(); },
                       observer.callbacks().on_telemetry, request.qk});
    Solver solver(job.solver, steps);
    for (int step = 0; step < steps; ++step) {
      report.step_seconds.push_back(timed("step", [&] {
        const auto velocities = denoiser.predict(step, solver.timestep(step), latents.values());
        if (job.size.is_guided()) apply_guidance(velocities[0], velocities[1], job.size.guidance);
        if (observer.callbacks().on_preview && is_first()) {
          preview(latents, velocities[0], solver.sigma(step), step,
                  observer.callbacks().on_preview);
        }
        solver.advance(step, velocities[0], latents.values());
        if (!std::ranges::all_of(latents.values(), [](float x) { return std::isfinite(x); })) {
          throw std::runtime_error(
              fmt::format("the transformer gave a NaN or an infinity at step {} of {}; its weights "
                          "may be damaged",
                          step + 1, steps));
        }
      }));
      observer.progress(Stage::denoise, step + 1, steps);
    }
    denoiser.describe(report);
  }

  [[nodiscard]] std::vector<DecodingDevice> decoders() const {
    std::vector<DecodingDevice> all;
    for (Device* device : devices.wholes())
      all.push_back({device, on_cards.at(device->info().card).decoder.get()});
    return all;
  }

  /// Decodes the first frame of where the velocity leads.
  void preview(const Latents& latents, std::span<const float> velocity, float sigma, int step,
               const std::function<void(const Frame&)>& on_preview) const {
    Latents clean = latents.first_frame();
    for (std::size_t i = 0; i < clean.values().size(); ++i)
      clean.values()[i] -= sigma * velocity[i];
    stream_frames(std::array{decoders()[0]}, clean, [&](Frame frame) {
      if (std::exchange(frame.index, step) == 0) on_preview(frame);
    });
  }

  void decode(const Job& job, const Latents& latents, const Observer& observer) const {
    observer.progress(Stage::decode, 0, job.size.frames);
    stream_frames(decoders(), latents, [&](const Frame& frame) {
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
    const Job job(files, model.info().defaults, request);
    require_support_for(request.qk);
    std::optional<PendingFile> latents_file;
    if (!request.latents_file.empty() && is_first()) latents_file.emplace(request.latents_file);
    Latents latents(job.shape.grid, files.transformer.patch, files.transformer.channels);
    request.noise_file.empty() ? latents.draw_noise(request.seed)
                               : latents.load(request.noise_file);
    if (cluster)
      cluster->require_same(
          describe_job(job, files.transformer, latents, bool(callbacks.on_telemetry)));

    const Observer observer(callbacks);
    for (const auto& device : devices.ranks)
      device->memory_use().peak = device->memory_use().now.load();
    Report report;
    std::vector<std::vector<float>> prompts;
    LoadedWeights weights;
    report.seconds.encode_text =
        timed("encode text", [&] { prompts = encode_text(job, observer); });
    report.seconds.load = timed("load", [&] { weights = load(observer); });
    report.seconds.denoise =
        timed("denoise", [&] { denoise(job, weights, prompts, latents, observer, report); });
    report.peak_memory_bytes = peak_memory();
    if (!is_first()) return report;
    if (latents_file) latents.save(*latents_file);
    report.seconds.decode = timed("decode", [&] { decode(job, latents, observer); });
    for (int rank = 0; rank < count_of(devices.ranks); ++rank)
      report.peak_memory_bytes[rank] = devices.ranks[rank]->memory_use().peak;
    return report;
  }

  Model model;
  const wan::Model& files;
  std::map<int, OnCard> on_cards;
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
