#include "sparsp/pipeline.hpp"

#include <cmath>
#include <map>

#include "device/open_devices.hpp"
#include "pipeline/denoiser.hpp"
#include "pipeline/frame_stream.hpp"
#include "pipeline/job.hpp"
#include "pipeline/model_state.hpp"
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

 private:
  const Callbacks& callbacks_;
};

template <typename Work>
double timed(const Work& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

}  // namespace

struct Pipeline::State {
  State(Model checked_model, const Hardware& hardware)
      : model(std::move(checked_model)),
        files(model.state_->files),
        devices(open_devices(hardware.device, hardware.ranks)),
        type(choose_type(*devices.whole, hardware.precision)) {}

  [[nodiscard]] std::vector<std::vector<float>> encode_text(const Job& job,
                                                            const Observer& observer) const {
    const int layers = files.text_encoder.layers();
    observer.progress(Stage::encode_text, 0, layers);
    devices.whole->make_current();
    return files.text_encoder.encode(*devices.whole, type, job.prompts, [&](int done) {
      observer.progress(Stage::encode_text, done, layers);
    });
  }

  /// Loads one copy of the transformer to each card, all cards at once.
  std::vector<LoadedRank> load(const Observer& observer) {
    observer.progress(Stage::load, 0, 1);
    std::vector<Device*> loaders;
    for (const auto& device : devices.ranks) {
      const int card = device->info().card;
      const bool is_first = loaders.empty() || loaders.back()->info().card != card;
      if (transformers[card] || !is_first) continue;
      loaders.push_back(card == devices.whole->info().card ? devices.whole.get() : device.get());
    }
    Team(loaders).run([&](int index) {
      WeightLoader loader(files.transformer_files, *loaders[index], type,
                          [&] { observer.check_cancelled(); });
      transformers.at(loaders[index]->info().card) =
          std::make_unique<wan::TransformerWeights>(loader, files.transformer);
    });
    if (!decoder) {
      WeightLoader loader(files.vae_files, *devices.whole, type);
      decoder = std::make_unique<wan::DecoderWeights>(loader, files.vae);
    }
    observer.progress(Stage::load, 1, 1);
    std::vector<LoadedRank> ranks;
    ranks.reserve(devices.ranks.size());
    for (const auto& device : devices.ranks)
      ranks.push_back({device.get(), transformers[device->info().card].get()});
    return ranks;
  }

  static void denoise(const Job& job, std::span<const LoadedRank> ranks,
                      const std::vector<std::vector<float>>& prompts, Latents& latents,
                      const Observer& observer, Report& report) {
    const int steps = job.shape.steps;
    observer.progress(Stage::denoise, 0, steps);
    Denoiser denoiser(ranks, job.pattern, job.shape, prompts,
                      {job.completed.request.strategy, [&] { observer.check_cancelled(); }});
    Solver solver(job.solver, steps);
    for (int step = 0; step < steps; ++step) {
      report.step_seconds.push_back(timed([&] {
        const auto velocities = denoiser.predict(step, solver.timestep(step), latents.values());
        if (job.size.is_guided()) apply_guidance(velocities[0], velocities[1], job.size.guidance);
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

  void decode(const Job& job, const Latents& latents, const Observer& observer) const {
    observer.progress(Stage::decode, 0, job.size.frames);
    stream_frames(*decoder, *devices.whole, latents, [&](const Frame& frame) {
      observer.frame(frame);
      observer.progress(Stage::decode, frame.index + 1, job.size.frames);
    });
  }

  Model model;
  const wan::Model& files;
  OpenDevices devices;
  DType type;
  std::map<int, std::unique_ptr<wan::TransformerWeights>> transformers;  ///< By card.
  std::unique_ptr<wan::DecoderWeights> decoder;
};

Pipeline::Pipeline(Model model, const Hardware& hardware)
    : state_(std::make_unique<State>(std::move(model), hardware)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

std::vector<std::string> Pipeline::device_names() const {
  std::vector<std::string> names;
  names.reserve(state_->devices.ranks.size());
  for (const auto& device : state_->devices.ranks) names.push_back(device->info().name);
  return names;
}

Precision Pipeline::precision() const {
  return state_->type == DType::f32 ? Precision::fp32 : Precision::bf16;
}

Report Pipeline::generate(const Request& request, const Callbacks& callbacks) {
  const Job job(state_->files, state_->model.info().defaults, request);
  std::optional<PendingFile> latents_file;
  if (!request.latents_file.empty()) latents_file.emplace(request.latents_file);
  Latents latents(job.shape.grid, state_->files.transformer.patch,
                  state_->files.transformer.channels);
  if (request.noise_file.empty()) {
    latents.draw_noise(request.seed);
  } else {
    latents.load(request.noise_file);
  }

  const Observer observer(callbacks);
  for (const auto& device : state_->devices.ranks)
    device->memory_use().peak = device->memory_use().now.load();
  Report report;
  std::vector<std::vector<float>> prompts;
  std::vector<LoadedRank> ranks;
  report.seconds.encode_text = timed([&] { prompts = state_->encode_text(job, observer); });
  report.seconds.load = timed([&] { ranks = state_->load(observer); });
  report.seconds.denoise =
      timed([&] { State::denoise(job, ranks, prompts, latents, observer, report); });
  if (latents_file) latents.save(*latents_file);
  report.seconds.decode = timed([&] { state_->decode(job, latents, observer); });
  for (const auto& device : state_->devices.ranks)
    report.peak_memory_bytes.push_back(device->memory_use().peak);
  return report;
}

}  // namespace sparsp
