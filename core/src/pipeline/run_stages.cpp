#include "pipeline/run_stages.hpp"

#include <fmt/core.h>

#include <utility>

#include "device/profiler_range.hpp"
#include "sparsp/errors.hpp"

namespace sparsp {
namespace {

template <typename Work>
double timed(const char* name, const Work& work) {
  const ProfilerRange range(name);
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

}  // namespace

RunStages::RunStages(const VideoModel& model, const FileWatch& files, const Machinery& machinery,
                     ResidentWeights& weights, const FittedRun& fitted, const Callbacks& callbacks)
    : model_(model),
      files_(files),
      machinery_(machinery),
      weights_(weights),
      fitted_(fitted),
      callbacks_(callbacks) {
  if (callbacks.on_plan) callbacks.on_plan(fitted.plan);
  if (!fitted.plan.keeps_weights) weights.drop_transformer();
  if (!fitted.plan.keeps_weights || !callbacks.on_frame) weights.drop_decoder();
  for (const auto& device : machinery.devices.ranks) device->memory_use().restart_peak();
  const std::size_t ranks = machinery.fabric->devices().size();
  report_.traffic.assign(ranks, std::vector<std::uint64_t>(ranks));
  report_.peak_memory_bytes.resize(ranks);
  report_.files = model.info.files;
  report_.loras = model.info.loras;
}

void RunStages::warn(const std::string& warning) {
  report_.warnings.push_back(warning);
  if (callbacks_.on_warning) callbacks_.on_warning(warning);
}

void RunStages::check_cancelled() const {
  if (callbacks_.should_cancel && callbacks_.should_cancel()) throw Cancelled();
}

void RunStages::progress(Stage stage, int done, int total) const {
  check_cancelled();
  if (callbacks_.on_progress) callbacks_.on_progress({stage, done, total});
}

LoadedWeights RunStages::load(int expert) {
  return weights_.transformer(expert, fitted_.streamed_share, [this] { check_cancelled(); });
}

void RunStages::denoise(const Job& job, RunState& state) {
  saved_steps_ = report_.first_step = state.steps_done;
  report_.files = job.completed.files;
  if (state.is_finished()) return;
  const Stopwatch encoding;
  Conditions conditions = [&] {
    const ProfilerRange range("encode text");
    return Conditions(model_, *machinery_.devices.whole, machinery_.type, job,
                      job.completed.request.image.get(), job.shape.grid,
                      [this](int done, int total) { progress(Stage::encode_text, done, total); });
  }();
  files_.require_unchanged({"text_encoder", "image_encoder", "vae"});
  report_.seconds.encode_text = encoding.seconds();
  report_.seconds.load = timed("load", [&] {
    progress(Stage::load, 0, 1);
    std::ignore = load(model_.expert_at(state.solver.timestep(state.steps_done)));
    if (fitted_.plan.keeps_weights && callbacks_.on_frame && machinery_.is_first())
      weights_.decoders();
    progress(Stage::load, 1, 1);
  });
  try {
    report_.seconds.denoise = timed("denoise", [&] { take_steps(job, conditions, state); });
  } catch (...) {
    save(job, state);
    throw;
  }
  save(job, state);
  report_.peak_memory_bytes.clear();
  for (const auto& device : machinery_.devices.ranks)
    report_.peak_memory_bytes.push_back(device->memory_use().peak);
  machinery_.fabric->gather(report_.peak_memory_bytes);
  if (!fitted_.plan.keeps_weights) weights_.drop_transformer();
}

void RunStages::take_steps(const Job& job, Conditions& conditions, RunState& state) {
  progress(Stage::denoise, state.steps_done, job.size.steps);
  DenoiserOptions options = denoiser_options(job);
  options.check_cancelled = [this] { check_cancelled(); };
  options.on_telemetry = callbacks_.on_telemetry;
  options.pieces = fitted_.plan.pieces;
  Denoiser denoiser(*machinery_.fabric, model_.architecture, machinery_.type,
                    conditions.input_for(job), options);
  if (const auto& first_frame = conditions.start.first_frame) state.latents.overlay(*first_frame);
  since_saving_ = {};
  for (int loaded = -1; !state.is_finished();) {
    if (since_saving_.seconds() >= job.completed.request.checkpoint_seconds) save(job, state);
    const int expert = model_.expert_at(state.solver.timestep(state.steps_done));
    if (std::exchange(loaded, expert) != expert) {
      denoiser.drop_weights();
      denoiser.use_weights(load(expert));
    }
    report_.step_seconds.push_back(
        timed("step", [&] { take_step(job, denoiser, conditions.start, state); }));
    progress(Stage::denoise, state.steps_done, job.size.steps);
  }
  denoiser.describe(report_);
}

void RunStages::take_step(const Job& job, Denoiser& denoiser, EncodedImage& start,
                          RunState& state) {
  const int step = state.steps_done;
  const float timestep = state.solver.timestep(step);
  const double guidance = job.guidances.at(model_.expert_at(timestep));
  const int passes = job.size.is_guided && guidance > 1 ? 2 : 1;
  const auto fail = [&](const char* part, const std::string& cause) {
    throw std::runtime_error(fmt::format("the {} gave a NaN or an infinity at step {} of {}: {}",
                                         part, step + 1, job.size.steps, cause));
  };
  if (start.input) start.input->overlay(state.latents);
  const std::span<const float> input = (start.input ? *start.input : state.latents).values();
  const auto velocities = denoiser.predict(step, timestep, input, passes);
  files_.require_unchanged({"transformer", "lora"});
  if (!std::ranges::all_of(velocities, are_finite))
    fail("transformer", denoiser.find_fault(step, timestep, input, passes));
  if (passes == 2) apply_guidance(velocities[0], velocities[1], guidance);
  if (fitted_.preview_rounds > 0 && machinery_.is_first()) {
    Latents guess = start.first_frame.value_or(state.latents.first_frame());
    if (!start.first_frame) state.solver.guess_clean(step, velocities[0], guess.values());
    preview(guess, step);
  }
  state.solver.advance(step, velocities[0], state.latents.values());
  if (start.first_frame) state.latents.overlay(*start.first_frame);
  if (!are_finite(state.latents.values())) fail("sampler", "the transformer's output is too large");
  ++state.steps_done;
}

void RunStages::preview(const Latents& first_frame, int step) {
  const auto show = [&](Frame frame) {
    if (std::exchange(frame.index, step) == 0) callbacks_.on_preview(frame);
  };
  stream_frames(std::array{weights_.decoders()[0]}, first_frame, show, {fitted_.preview_rounds});
}

void RunStages::save(const Job& job, const RunState& state) {
  const std::filesystem::path& file = job.completed.request.checkpoint_file;
  if (file.empty() || !machinery_.is_first() || state.steps_done == saved_steps_ ||
      !are_finite(state.latents.values()))
    return;
  since_saving_ = {};
  try {
    state.save_checkpoint();
    saved_steps_ = state.steps_done;
  } catch (const std::exception& error) {
    if (!std::exchange(has_failed_to_save_, true))
      warn(fmt::format("the checkpoint is not saved: {}", error.what()));
  }
}

void RunStages::save_latents(const RunState& state) {
  std::filesystem::path moved;
  try {
    moved = state.save_latents();
  } catch (const std::runtime_error& error) {
    // Not an InvalidArgument: the path was good when the run began.
    if (!callbacks_.on_frame) throw std::runtime_error(error.what());
    warn(fmt::format("the latents are not saved: {}", error.what()));
  }
  if (!moved.empty()) warn("the earlier latents of that name are now in " + moved.string());
}

void RunStages::decode(const Latents& latents, int frames) {
  const int rounds = fitted_.plan.decoding_rounds;
  const auto on_part = [&](int round, int frame) {
    const int parts = round * frames + frame + 1;
    parts % rounds == 0 ? progress(Stage::decode, parts / rounds, frames) : check_cancelled();
  };
  report_.seconds.decode = timed("decode", [&] {
    progress(Stage::decode, 0, frames);
    const auto on_frame = [&](const Frame& frame) {
      files_.require_unchanged({"vae"});
      callbacks_.on_frame(frame);
    };
    stream_frames(weights_.decoders(), latents, on_frame, {rounds, on_part});
  });
  for (int rank = 0; rank < count_of(machinery_.devices.ranks); ++rank)
    report_.peak_memory_bytes[rank] = machinery_.devices.ranks[rank]->memory_use().peak;
}

}  // namespace sparsp
