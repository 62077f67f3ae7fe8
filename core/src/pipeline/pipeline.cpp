#include "sparsp/pipeline.hpp"

#include <fmt/format.h>

#include "pipeline/model_state.hpp"
#include "pipeline/predicted_time.hpp"
#include "pipeline/run_stages.hpp"
#include "support/bytes.hpp"
#include "support/pending_file.hpp"

namespace sparsp {
namespace {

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

}  // namespace

struct Pipeline::State : Machinery {
  State(Model checked_model, const Hardware& hardware)
      : Machinery(hardware),
        model(std::move(checked_model)),
        files(*model.state_->files),
        origin{model.state_->path, model.state_->given, {}, hardware.precision},
        weights(files, *this) {}

  [[nodiscard]] MemoryPlanner planner() const { return {files, *this, has_run}; }

  [[nodiscard]] Job accept(const Request& request) const {
    require_support_for(request.qk);
    Job job(files, request);
    for (const std::filesystem::path& file : {request.latents_file, request.checkpoint_file}) {
      if (!file.empty() && is_first()) std::ignore = PendingFile(file);
    }
    return job;
  }

  [[nodiscard]] RunState saved_state(const Job& job) const {
    const std::filesystem::path& file = job.completed.request.checkpoint_file;
    RunState state(files, job, origin);
    std::error_code error;
    if (is_first() && exists(file, error)) state.load(file);
    return state;
  }

  /// From the checkpoint, which rank 0 alone need have, or else from noise.
  [[nodiscard]] RunState first_state(const Job& job) const {
    const Request& request = job.completed.request;
    RunState state = saved_state(job);
    if (cluster) state.take_bytes(cluster->gather(state.to_bytes())[0]);
    if (state.steps_done > 0) return state;
    request.noise_file.empty() ? state.latents.draw_noise(request.seed)
                               : state.latents.load(request.noise_file);
    return state;
  }

  Report generate(const Request& request, const Callbacks& callbacks) {
    const Job job = accept(request);
    const FittedRun fitted = planner().fit(job, callbacks);
    RunState state = first_state(job);
    if (cluster)
      cluster->require_same(
          describe_job(job, files.info, state.latents, bool(callbacks.on_telemetry)));

    RunStages stages(files, *this, weights, fitted, callbacks);
    stages.denoise(job, state);
    if (is_first()) {
      if (!request.latents_file.empty()) state.save(request.latents_file);
      if (callbacks.on_frame) stages.decode(state.latents, job.size.frames);
    }
    has_run = true;
    return stages.report();
  }

  Report decode(const std::filesystem::path& file, const Callbacks& callbacks) {
    if (!is_first() || !callbacks.on_frame) return {};
    CompletedRequest completed{model.request_for(file), {}};
    const VideoSize size(completed, files.info.defaults, files.architecture);
    const FittedRun fitted = planner().fit_decoding(size);
    Latents latents(size.grid, files.architecture.latents);
    latents.load(file);
    RunStages stages(files, *this, weights, fitted, callbacks);
    stages.decode(latents, size.frames);
    return stages.report();
  }

  Model model;
  const VideoModel& files;
  SavedRun origin;
  ResidentWeights weights;
  bool has_run = false;
};

Pipeline::Pipeline(Model model, const Hardware& hardware)
    : state_(std::make_unique<State>(std::move(model), hardware)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

std::vector<std::string> Pipeline::device_names() const { return state_->fabric->names(); }

std::string Pipeline::transport_name() const { return state_->fabric->routes(); }

Precision Pipeline::precision() const { return state_->precision(); }

Prediction Pipeline::predict(const Request& request, const Callbacks& callbacks) const {
  const Job job = state_->accept(request);
  const FittedRun fitted = state_->planner().fit(job, callbacks);
  const int steps = job.size.steps - state_->saved_state(job).steps_done;
  return {fitted.plan, predict_seconds(state_->files, *state_, job, fitted, steps)};
}

Report Pipeline::decode(const std::filesystem::path& latents, const Callbacks& callbacks) {
  return state_->decode(latents, callbacks);
}

Report Pipeline::generate(const Request& request, const Callbacks& callbacks) {
  try {
    return state_->generate(request, callbacks);
  } catch (const std::exception& error) {
    if (state_->cluster) state_->cluster->leave(error.what());
    throw;
  }
}

}  // namespace sparsp
