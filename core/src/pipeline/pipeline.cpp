#include "sparsp/pipeline.hpp"

#include <fmt/format.h>

#include "device/cuda_device.hpp"
#include "kernels/no_room.hpp"
#include "pipeline/generation.hpp"
#include "pipeline/model_state.hpp"
#include "pipeline/prediction.hpp"
#include "pipeline/same_run.hpp"
#include "platform/same_file.hpp"
#include "request/presets.hpp"
#include "sparsp/names.hpp"
#include "sparsp/saved_run.hpp"

namespace sparsp {

struct Pipeline::State : Runtime {
  State(Model checked_model, const Hardware& hardware, const Request* first)
      : Runtime(hardware,
                [&] {
                  const Model::State& source = *checked_model.state_;
                  return first == nullptr
                             ? source.watch.digests()
                             : terms_of(describe(
                                   source, ResolvedRequest(*source.files, as_resumed(*first))));
                }),
        model(std::move(checked_model)),
        files(*model.state_->files),
        asked_precision(hardware.precision),
        weights(files, *this) {}

  /// Left to `auto`, a run that began without 8 bits goes on without them.
  [[nodiscard]] bool takes_int8(const Request& request) const {
    const bool is_int8 = files.architecture.sizes.runs_in_int8(
        precision_for(request.speed, asked_precision), *devices.whole);
    std::error_code error;
    if (!is_int8 || asked_precision != Precision::automatic || !is_first() ||
        !exists(request.checkpoint_file, error))
      return is_int8;
    const std::optional<SavedRun> saved = read_saved_run(request.checkpoint_file);
    return !saved || saved->precision == Precision::int8;
  }

  /// As its files and the other processes know a run. `inputs` read from every file.
  [[nodiscard]] static StoredRun describe(const Model::State& source,
                                          const ResolvedRequest& resolved,
                                          bool with_inputs = true) {
    StoredRun run{
        {.model = source.path, .files = source.parts, .request = resolved.completed.request},
        with_inputs ? digest_inputs(*source.files, source.watch, resolved) : Digests()};
    Request& request = run.request;
    if (request.image) run.image = request.image->name;
    if (const auto mask = sparsity_file(request.sparsity))
      request.sparsity = with_sparsity_file(request.sparsity, absolute(*mask));
    if (!request.noise_file.empty()) request.noise_file = absolute(request.noise_file);
    return run;
  }

  [[nodiscard]] MemoryPlanner planner(double share = 1) const {
    return {files, *this, has_run, share};
  }

  [[nodiscard]] FittedRun fit(const ResolvedRequest& resolved, const Callbacks& callbacks,
                              double share = 1) const {
    return planner(share).fit(resolved, bool(callbacks.on_frame), bool(callbacks.on_preview));
  }

  /// Another program may take memory after the plan is made. `refit` takes a share of what is free.
  void with_less_memory_if_need_be(Generation& generation, const std::function<void()>& stage,
                                   const std::function<void(double)>& refit) {
    for (const double share : {0.9, 0.75, 0.6}) {
      try {
        stage();
        return;
      } catch (const kernels::NoRoom& failure) {
        if (cluster || fabric->routes() == "nccl") throw;
        weights.drop_transformer();
        weights.drop_decoder();
        try {
          refit(share);
        } catch (const InvalidArgument&) {
          throw kernels::NoRoom(failure);
        }
        generation.warn(
            fmt::format("a card ran out of memory, so the run goes on in {:.0f}% of what is free",
                        100 * share));
      }
    }
    stage();
  }

  [[nodiscard]] ResolvedRequest accept(const Request& request) const {
    ResolvedRequest resolved(files, as_resumed(request));
    if (!is_first()) return resolved;
    const std::vector outputs{request.latents_file, request.checkpoint_file};
    std::vector<std::filesystem::path> inputs;
    std::ranges::transform(resolved.completed.files, std::back_inserter(inputs), &ModelFile::path);
    require_apart(outputs, inputs);
    for (const std::filesystem::path& file : outputs) {
      if (!file.empty()) std::ignore = PendingFile(file);
    }
    return resolved;
  }

  /// From the checkpoint, which rank 0 alone need have, or else before the first step.
  [[nodiscard]] RunState saved_state(ResolvedRequest& resolved) const {
    const Request& request = resolved.completed.request;
    const std::filesystem::path& file = request.checkpoint_file;
    StoredRun run =
        describe(*model.state_, resolved, !file.empty() || !request.latents_file.empty());
    const Precision now = run.hardware.precision = arithmetic.precision();
    RunState state(files, resolved, run);
    if (std::error_code error; !is_first() || !exists(file, error)) return state;
    const StoredRun saved = state.load(file);
    const Precision earlier = saved.hardware.precision;
    if (state.is_finished()) return state;
    // `auto` may go on more exactly: the CPU can finish any card's run.
    const bool is_more_exact = asked_precision == Precision::automatic &&
                               (now == Precision::fp32 || earlier == Precision::int8);
    require(earlier == now || (earlier == Precision::automatic && now != Precision::int8) ||
                is_more_exact,
            "{} is the checkpoint of another video: its precision is {}, not {}", file.string(),
            earlier == Precision::automatic ? "bf16 or fp32" : name_of(earlier), name_of(now));
    if (!saved.removed_arithmetic.empty() || (earlier != now && earlier != Precision::automatic)) {
      resolved.completed.notes.push_back(
          fmt::format("the run began {}, and goes on {}in {}",
                      saved.removed_arithmetic.empty() ? fmt::format("in {}", name_of(earlier))
                                                       : "with " + saved.removed_arithmetic,
                      saved.used_removed_sparsity() ? "dense, " : "", name_of(now)));
    }
    return state;
  }

  static void start_from_noise(const Request& request, RunState& state) {
    if (request.noise_file.empty()) {
      state.latents.draw_noise(request.seed);
      return;
    }
    std::ignore = read_saved_run(request.noise_file);  // for its checksum
    state.latents.load(request.noise_file);
  }

  [[nodiscard]] std::vector<std::string> warnings_of(const CompletedRequest& completed,
                                                     const MemoryPlan& plan) const {
    std::vector<std::string> all;
    for (const auto* some : {&files.info.warnings, &completed.notes, &devices.notes, &plan.notes})
      all.insert(all.end(), some->begin(), some->end());
    return all;
  }

  Report generate(const Request& request, const Callbacks& callbacks) {
    ResolvedRequest resolved = accept(request);
    arithmetic.is_int8 = takes_int8(request);
    if (cluster) arithmetic.is_int8 = !cluster->gather(arithmetic.is_int8 ? "int8" : "")[0].empty();
    FittedRun fitted = fit(resolved, callbacks);
    RunState state = saved_state(resolved);
    if (cluster) {
      Digests terms = terms_of(describe(*model.state_, resolved));
      terms["recording"] = callbacks.on_telemetry ? "yes" : "no";
      cluster->require_same(terms);
      state.take_bytes(cluster->gather(state.to_bytes())[0]);
    }
    if (state.steps_done == 0) start_from_noise(request, state);

    Generation generation(files, model.state_->watch, *this, weights, fitted, callbacks);
    for (const std::string& warning : warnings_of(resolved.completed, fitted.plan))
      generation.warn(warning);
    const auto refit = [&](double share) { fitted = fit(resolved, callbacks, share); };
    with_less_memory_if_need_be(generation, [&] { generation.denoise(resolved, state); }, refit);
    if (is_first()) {
      if (!request.latents_file.empty()) generation.save_latents(state);
      const auto decode = [&] { generation.decode(state.latents, resolved.size.frames); };
      if (callbacks.on_frame) with_less_memory_if_need_be(generation, decode, refit);
    }
    has_run = true;
    return generation.report();
  }

  Report decode(const std::filesystem::path& file, const Callbacks& callbacks) {
    if (!is_first() || !callbacks.on_frame) return {};
    CompletedRequest completed{model.request_for(file)};
    const VideoSize size(completed, files.info.defaults, files.architecture);
    FittedRun fitted = planner().fit_decoding(size);
    Latents latents(size.grid, files.architecture.latents);
    latents.load(file);
    Generation generation(files, model.state_->watch, *this, weights, fitted, callbacks);
    for (const std::string& warning : fitted.plan.notes) generation.warn(warning);
    with_less_memory_if_need_be(
        generation, [&] { generation.decode(latents, size.frames); },
        [&](double share) { fitted = planner(share).fit_decoding(size); });
    return generation.report();
  }

  Model model;
  const VideoModel& files;
  Precision asked_precision;  ///< `arithmetic` is that of the latest run.
  ResidentWeights weights;
  bool has_run = false;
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
  const FittedRun fitted = state_->fit(resolved, callbacks);
  const int steps = resolved.size.steps - state_->saved_state(resolved).steps_done;
  return {fitted.plan, stage_seconds(fitted.time, 1.0 * steps / resolved.size.steps),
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

}  // namespace sparsp
