#include "pipeline/generation.hpp"

#include <fmt/core.h>

#include <utility>

#include "device/profiler_range.hpp"
#include "device/start_up_checks.hpp"
#include "request/stored_values.hpp"
#include "sparsp/errors.hpp"
#include "stages/audio_decoding.hpp"

namespace sparsp {
namespace {

template <typename Work>
double timed(const char* name, const Work& work) {
  const ProfilerRange range(name);
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

[[noreturn]] void fail_at(int step, int steps, const char* part, const std::string& cause) {
  throw std::runtime_error(fmt::format("the {} gave a NaN or an infinity at step {} of {}: {}",
                                       part, step + 1, steps, cause));
}

}  // namespace

Generation::Generation(const OpenModel& model, const Runtime& runtime, ResidentWeights& weights,
                       const FittedRun& fitted, const Callbacks& callbacks)
    : model_(*model.files),
      files_(*model.watch),
      runtime_(runtime),
      weights_(weights),
      fitted_(fitted),
      callbacks_(callbacks) {
  if (callbacks.on_plan) callbacks.on_plan(fitted.plan);
  for (const auto& device : runtime.devices.ranks) {
    const CardMemory& card = fitted.plan.cards[runtime.devices.card_of(*device)];
    if (card.takes_steps || card.decodes) device->memory_use().restart_peak();
  }
  const std::size_t ranks = runtime.fabric->devices().size();
  report_.traffic.assign(ranks, std::vector<std::uint64_t>(ranks));
  report_.peak_memory_bytes.resize(ranks);
  report_.files = model_.info.files;
  report_.loras = model_.info.loras;
}

void Generation::warn(const std::string& warning) {
  report_.warnings.push_back(warning);
  if (callbacks_.on_warning) callbacks_.on_warning(warning);
}

void Generation::check_cancelled() const {
  if (callbacks_.should_cancel && callbacks_.should_cancel()) throw Cancelled();
}

void Generation::progress(Stage stage, int done, int total) const {
  check_cancelled();
  if (callbacks_.on_progress) callbacks_.on_progress({stage, done, total});
}

LoadedWeights Generation::load(int expert) {
  return weights_.transformer(fabric(), expert, fitted_.steps.streaming,
                              [this] { check_cancelled(); });
}

void Generation::encode(const ResolvedRequest& resolved, KeptEncodings& kept, RunState& state) {
  saved_steps_ = report_.first_step = state.steps_done;
  report_.files = resolved.completed.files;
  if (state.is_finished()) return;
  const ProfilerRange range("encode text");
  const Stopwatch encoding;
  const bool needs_room = !fitted_.plan.keeps_weights && !kept.holds(resolved);
  if (needs_room) weights_.drop_transformer();
  if (needs_room || !callbacks_.on_frame) weights_.drop_decoder();
  // Better now than after the steps.
  if (callbacks_.on_frame && runtime_.is_first()) {
    for (const int card : fitted_.decoding_cards)
      require_convolutions(*runtime_.devices.wholes()[card], runtime_.arithmetic.type);
  }
  EncodedRequest& encoded = encoded_.emplace(
      model_, *runtime_.devices.wholes()[fitted_.encoding_card], runtime_.arithmetic.type, resolved,
      resolved.conditions, resolved.shape.grid, kept,
      [this](int done, int total) { progress(Stage::encode_text, done, total); });
  files_.require_unchanged({"text_encoder", "image_encoder", "vae"});
  encoded.require_finite();
  if (const auto source = std::exchange(encoded.given.source, std::nullopt);
      source && !state.has_begun())
    state.solver.mix_in(source->values(), state.latents.values());
  report_.seconds.encode_text = encoding.seconds();
}

void Generation::denoise(const ResolvedRequest& resolved, RunState& state, int end) {
  if (state.steps_done >= end || !encoded_) return;
  if (!fitted_.plan.keeps_weights) weights_.drop_decoder();
  report_.seconds.load += timed("load", [&] {
    progress(Stage::load, 0, 1);
    std::ignore = load(resolved.expert_at(state.steps_done));
    if (fitted_.plan.keeps_weights && callbacks_.on_frame && runtime_.is_first())
      weights_.decoders(fitted_.decoding_cards);
    progress(Stage::load, 1, 1);
  });
  std::exception_ptr failure;
  try {
    const ProfilerRange range("denoise");
    const Stopwatch denoising;
    take_steps(resolved, *encoded_, state, end);
    report_.seconds.denoise += denoising.seconds();
  } catch (...) {
    failure = std::current_exception();
  }
  weights_.stop_prefetching();
  save(resolved, state);
  if (failure) std::rethrow_exception(failure);
  if (state.is_finished()) encoded_.reset();
  report_.peak_memory_bytes.clear();
  for (const auto& device : runtime_.devices.ranks)
    report_.peak_memory_bytes.push_back(device->memory_use().peak);
  runtime_.fabric->gather(report_.peak_memory_bytes);
}

void Generation::take_steps(const ResolvedRequest& resolved, EncodedRequest& encoded,
                            RunState& state, int end) {
  progress(Stage::denoise, state.steps_done, resolved.size.steps);
  PassOptions options = fitted_.steps.applied_to(pass_options(resolved));
  options.check_cancelled = [this] { check_cancelled(); };
  if (callbacks_.on_telemetry) {
    options.on_telemetry = [&](Telemetry events) {
      if (events.layout) events.layout->settings = recorded_values(state.settings());
      callbacks_.on_telemetry(events);
    };
  }
  ClipPass transformer(fabric(), model_.architecture, runtime_.arithmetic,
                       encoded.pass_setup(model_.architecture, resolved), options);
  for (const auto& [frame, clean] : encoded.given.clean_frames) state.latents.overlay(clean, frame);
  since_saving_ = {};
  for (int loaded = -1; state.steps_done < end;) {
    if (since_saving_.seconds() >= resolved.completed.request.checkpoint_seconds)
      save(resolved, state);
    const int expert = resolved.expert_at(state.steps_done);
    if (std::exchange(loaded, expert) != expert) {
      transformer.drop_weights();
      transformer.use_weights(load(expert));
      const int last = resolved.expert_at(end - 1);
      if (last != expert && !fitted_.prefetched_bytes.empty()) {
        weights_.prefetch(fabric(), last, fitted_.steps.streaming, fitted_.prefetched_bytes);
      }
    }
    report_.step_seconds.push_back(
        timed("step", [&] { take_step(resolved, transformer, encoded.given, state); }));
    progress(Stage::denoise, state.steps_done, resolved.size.steps);
  }
  add_to_report(transformer.totals());
}

void Generation::add_to_report(const PassTotals& totals) {
  attention_.add(totals.attention);
  const std::vector<int>& cards = fitted_.steps.cards;
  // Where cards are left out, each is one rank.
  const auto rank_of = [&](std::size_t index) {
    return &fabric() == runtime_.fabric.get() ? index : cards[index];
  };
  for (std::size_t from = 0; from < totals.traffic.size(); ++from) {
    for (std::size_t to = 0; to < totals.traffic.size(); ++to)
      report_.traffic[rank_of(from)][rank_of(to)] += totals.traffic[from][to];
  }
  report_.mask_bytes += totals.mask_bytes;
  report_.guidance_split = totals.guidance_split;
  report_.planned_bytes = attention_.planned_bytes;
  report_.density = attention_.density / attention_.calls;
  if (const HeadMeasure& mass = attention_.kept_mass; mass.count > 0) {
    report_.mean_kept_mass = mass.sum / mass.count;
    report_.lowest_kept_mass = mass.least;
  }
  if (const HeadMeasure& error = attention_.error; error.count > 0) {
    report_.mean_error = error.sum / error.count;
    report_.highest_error = error.most;
  }
}

bool Generation::skips_step(const ResolvedRequest& resolved, const RunState& state) const {
  const int step = state.steps_done;
  const int first = resolved.schedule.first_step;
  if (!state.cache.is_on() || !StepCache::may_skip(step - first, resolved.size.steps - first) ||
      resolved.expert_at(step) != resolved.expert_at(step - 2))
    return false;
  if (!runtime_.cluster) return state.cache.is_fresh();
  // Machines may round differently.
  return !runtime_.cluster->gather(state.cache.is_fresh() ? "skip" : "")[0].empty();
}

std::vector<float> Generation::predict(const ResolvedRequest& resolved, ClipPass& transformer,
                                       EncodedConditions& given, RunState& state) {
  const int expert = resolved.expert_at(state.steps_done);
  const double guidance = resolved.guidances.at(expert);
  if (given.input) given.input->overlay(state.latents);
  PassInput input{.step = state.steps_done,
                  .timesteps = {resolved.schedule.timesteps[state.steps_done]},
                  .latents = (given.input ? *given.input : state.latents).values(),
                  .passes = resolved.size.is_guided && guidance > 1 ? 2 : 1};
  if (!given.clean_frames.empty()) input.timesteps.push_back(0);
  if (!state.latents.audio().empty()) {
    const double timestep = input.timesteps[0];
    input.timesteps.push_back(static_cast<float>(
        timestep * resolved.solver.audio_share(timestep / resolved.solver.training_steps)));
  }
  if (input.step + 1 < resolved.size.steps && resolved.expert_at(input.step + 1) != expert)
    input.on_layer_done = std::bind_front(&ResidentWeights::free_layer, &weights_);
  const auto velocities = transformer.predict(input);
  files_.require_unchanged({"transformer", "lora"});
  if (!std::ranges::all_of(velocities, are_finite)) {
    if (std::exchange(input.on_layer_done, nullptr)) {
      transformer.drop_weights();
      transformer.use_weights(load(expert));
    }
    fail_at(input.step, resolved.size.steps, "transformer", transformer.find_fault(input));
  }
  std::vector<float> velocity(velocities[0].begin(), velocities[0].end());
  if (input.passes == 2) apply_guidance(velocity, velocities[1], guidance);
  state.cache.store(state.latents.values(), velocities[0], velocity);
  return velocity;
}

void Generation::take_step(const ResolvedRequest& resolved, ClipPass& transformer,
                           EncodedConditions& given, RunState& state) {
  const int step = state.steps_done;
  const bool is_skipped = skips_step(resolved, state);
  report_.cached_steps += is_skipped ? 1 : 0;
  const std::vector<float> velocity = is_skipped ? state.cache.reuse(state.latents.values())
                                                 : predict(resolved, transformer, given, state);
  if (fitted_.preview_rounds > 0 && runtime_.is_first()) {
    Latents guess = state.latents.first_frame();
    if (!given.clean_frames.contains(0)) state.solver.guess_clean(step, velocity, guess.values());
    preview(guess, step);
  }
  const Latents before = state.latents;
  state.solver.advance(step, velocity, state.latents);
  for (const auto& [frame, clean] : given.clean_frames) state.latents.overlay(clean, frame);
  if (!are_finite(state.latents.values()))
    fail_at(step, resolved.size.steps, "sampler", "the transformer's output is too large");
  state.cache.add_change(before.values(), state.latents.values());
  ++state.steps_done;
}

void Generation::preview(const Latents& first_frame, int step) {
  const auto show = [&](Frame frame) {
    if (std::exchange(frame.index, step) == 0) callbacks_.on_preview(frame);
  };
  weights_.between_loads([&] {
    stream_frames(weights_.decoders({fitted_.decoding_cards[0]}), first_frame, show,
                  {fitted_.preview_rounds});
  });
}

void Generation::save(const ResolvedRequest& resolved, const RunState& state) {
  const std::filesystem::path& file = resolved.completed.request.checkpoint_file;
  if (file.empty() || !runtime_.is_first() || state.steps_done == saved_steps_ ||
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

void Generation::save_latents(const RunState& state) {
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

void Generation::decode(const Latents& latents, int frames) {
  const int rounds = fitted_.plan.decoding_rounds;
  const auto on_part = [&](int round, int frame) {
    const int parts = round * frames + frame + 1;
    parts % rounds == 0 ? progress(Stage::decode, parts / rounds, frames) : check_cancelled();
  };
  report_.seconds.decode = timed("decode", [&] {
    progress(Stage::decode, 0, frames);
    std::optional<AudioDecoding> audio;
    if (callbacks_.on_sound && !latents.audio().empty()) audio.emplace(model_, latents);
    const auto on_frame = [&](const Frame& frame) {
      files_.require_unchanged({"vae"});
      if (frame.index < frames_done_) return;  // before the memory ran out
      callbacks_.on_frame(frame);
      ++frames_done_;
    };
    stream_frames(weights_.decoders(fitted_.decoding_cards), latents, on_frame, {rounds, on_part});
    if (!audio) return;
    const Sound sound = audio->finish([this] { check_cancelled(); });
    files_.require_unchanged({"audio_vae"});
    callbacks_.on_sound(sound);
  });
  for (int rank = 0; rank < count_of(runtime_.devices.ranks); ++rank)
    report_.peak_memory_bytes[rank] = runtime_.devices.ranks[rank]->memory_use().peak;
}

}  // namespace sparsp
