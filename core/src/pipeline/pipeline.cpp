#include "sparsp/pipeline.hpp"

#include "device/cuda_device.hpp"
#include "pipeline/batch.hpp"
#include "pipeline/clip_run.hpp"
#include "pipeline/prediction.hpp"

namespace sparsp {

struct Pipeline::State : Generator {
  State(Model checked, const Hardware& hardware, const Request* first)
      : Generator(checked.state_, hardware, first), handle(std::move(checked)) {}

  Report generate(const Request& request, const Callbacks& callbacks) {
    for (Worker& worker : each_card) worker.drop_weights();
    arithmetic.is_int8 = takes_int8(request);
    if (cluster) arithmetic.is_int8 = !cluster->gather(arithmetic.is_int8 ? "int8" : "")[0].empty();
    ClipRun run(*this, together, request, callbacks);
    run.encode();
    run.denoise();
    return run.decode();
  }

  Report decode(const std::filesystem::path& file, const Callbacks& callbacks) {
    if (!is_first() || !callbacks.on_frame) return {};
    const VideoModel& files = *model().files;
    CompletedRequest completed{handle.request_for(file)};
    const VideoSize size(completed, files.info.defaults, files.architecture);
    FittedRun fitted;
    const auto fit = [&](double share) {
      for (Worker& worker : each_card) worker.drop_weights();
      together.drop_weights();
      fitted = planner(together, share).fit_decoding(size);
    };
    fit(1);
    Latents latents = files.architecture.empty_latents(size.grid);
    latents.load(file);
    Generation generation(model(), *this, together.weights, fitted, callbacks);
    for (const std::string& warning : fitted.plan.notes) generation.warn(warning);
    with_less_memory_if_need_be([&] { generation.decode(latents, size.frames); }, fit,
                                std::bind_front(&Generation::warn, &generation));
    return generation.report();
  }

  Model handle;
};

Pipeline::Pipeline(Model model, const Hardware& hardware) {
  const KeepCurrentCard keeper;
  state_ = std::make_unique<State>(std::move(model), hardware, nullptr);
}
Pipeline::Pipeline(Model model, const Hardware& hardware, const Request& first) {
  const KeepCurrentCard keeper;
  state_ = std::make_unique<State>(std::move(model), hardware, &first);
}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept {
  const Pipeline old(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}
Pipeline::~Pipeline() { close_on_own_card(state_); }

std::vector<std::string> Pipeline::device_names() const { return state_->fabric->names(); }

std::string Pipeline::transport_name() const { return state_->fabric->routes(); }

Precision Pipeline::precision(const Request& request) const {
  return Arithmetic{state_->arithmetic.type, state_->takes_int8(request)}.precision();
}

Prediction Pipeline::predict(const Request& request, const Callbacks& callbacks) const {
  const KeepCurrentCard keeper;
  ResolvedRequest resolved = state_->accept(request);
  state_->arithmetic.is_int8 = state_->takes_int8(request);
  const FittedRun fitted = state_->planner(state_->together)
                               .fit(resolved, bool(callbacks.on_frame), bool(callbacks.on_preview));
  const int steps = resolved.size.steps - state_->saved_state(resolved).steps_done;
  return {fitted.plan,
          stage_seconds(fitted.time,
                        1.0 * steps / (resolved.size.steps - resolved.schedule.first_step)),
          state_->warnings_of(resolved.completed, fitted.plan)};
}

Report Pipeline::decode(const std::filesystem::path& latents, const Callbacks& callbacks) {
  const KeepCurrentCard keeper;
  return state_->decode(latents, callbacks);
}

Report Pipeline::generate(const Request& request, const Callbacks& callbacks) {
  const KeepCurrentCard keeper;
  try {
    return state_->generate(request, callbacks);
  } catch (const std::exception& error) {
    if (state_->cluster) state_->cluster->leave(error.what());
    throw;
  }
}

void Pipeline::generate(std::span<const BatchItem> batch) {
  require(!state_->cluster, "a batch runs in one process; start it without a launcher");
  const KeepCurrentCard keeper;
  generate_batch(*state_, batch);
}

}  // namespace sparsp
