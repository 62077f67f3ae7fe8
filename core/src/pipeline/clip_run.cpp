#include "pipeline/clip_run.hpp"

#include "request/stored_values.hpp"
#include "sparsp/saved_run.hpp"
#include "support/require.hpp"

namespace sparsp {

ClipRun::ClipRun(const Generator& generator, Worker& worker, const Request& request,
                 const Callbacks& callbacks, const ClipRun* earlier,
                 std::function<void()> make_room)
    : generator_(generator),
      worker_(worker),
      callbacks_(callbacks),
      make_room_(std::move(make_room)),
      resolved_(generator.accept(request)),
      fitted_(earlier != nullptr && has_needs_of(*earlier) ? earlier->fitted_ : fit()),
      state_(first_state()),
      generation_(generator.model(), generator, worker.weights, fitted_, callbacks) {
  for (const std::string& warning : generator.warnings_of(resolved_.completed, fitted_.plan))
    generation_.warn(warning);
}

bool ClipRun::has_needs_of(const ClipRun& other) const {
  const auto needs = [](const ClipRun& run) {
    // Memory for a prompt comes in whole blocks of keys.
    constexpr int kLeastBlock = 64;
    const ResolvedRequest& resolved = run.resolved_;
    auto values = recorded_values({.request = resolved.completed.request});
    values.erase("seed");
    std::vector<int> lengths;
    for (const PromptTokens& prompt : resolved.prompts)
      lengths.insert(lengths.end(), {count_of(prompt.ids) / kLeastBlock, prompt.joint_tokens});
    const Conditions& given = resolved.conditions;
    return std::tuple(values, lengths, resolved.pattern.text, !given.first, !given.last,
                      !given.video, !run.callbacks_.on_frame, !run.callbacks_.on_preview);
  };
  return needs(*this) == needs(other);
}

FittedRun ClipRun::fit(double share) const {
  return generator_.planner(worker_, share)
      .fit(resolved_, bool(callbacks_.on_frame), bool(callbacks_.on_preview));
}

RunState ClipRun::first_state() {
  RunState state = generator_.saved_state(resolved_);
  if (Cluster* cluster = generator_.cluster.get()) {
    Digests terms = generator_.terms(resolved_);
    terms["recording"] = callbacks_.on_telemetry ? "yes" : "no";
    cluster->require_same(terms);
    state.take_bytes(cluster->gather(state.to_bytes())[0]);
  }
  if (state.has_begun()) return state;
  const Request& request = resolved_.completed.request;
  require(!request.video || resolved_.conditions.video, "the source video has no frames");
  if (request.noise_file.empty()) {
    state.latents.draw_noise(request.seed, 0, count_of(resolved_.prompts[0].pictures));
  } else {
    std::ignore = read_saved_run(request.noise_file);  // for its checksum
    state.latents.load(request.noise_file);
  }
  // A list may begin below 1. ComfyUI then takes the rest from empty latents.
  if (!request.sigmas.empty() && !request.video)
    state.solver.mix_in(std::vector<float>(state.latents.values().size()), state.latents.values());
  return state;
}

void ClipRun::run(const std::function<void()>& stage) {
  const auto refit = [this](double share) {
    make_room_();
    worker_.drop_weights();
    fitted_ = fit(share);
  };
  generator_.with_less_memory_if_need_be(stage, refit,
                                         std::bind_front(&Generation::warn, &generation_));
}

void ClipRun::encode() {
  run([this] { generation_.encode(resolved_, worker_.encodings, state_); });
}

void ClipRun::denoise_with_first_expert() {
  // A recording is of one stretch of time.
  if (resolved_.switch_step < resolved_.size.steps && !callbacks_.on_telemetry)
    run([this] { generation_.denoise(resolved_, state_, resolved_.switch_step); });
}

void ClipRun::denoise() {
  run([this] { generation_.denoise(resolved_, state_, resolved_.size.steps); });
  if (generator_.is_first() && !resolved_.completed.request.latents_file.empty())
    generation_.save_latents(state_);
}

Report ClipRun::decode() {
  Report report;
  run([&] { report = decode_as_planned(); });
  return report;
}

Report ClipRun::decode_as_planned() {
  if (!keeps_weights()) worker_.weights.drop_transformer();
  if (generator_.is_first() && callbacks_.on_frame)
    generation_.decode(state_.latents, resolved_.size.frames);
  worker_.has_run = true;
  return generation_.report();
}

bool ClipRun::can_denoise_beside(const ClipRun& other) const {
  const int expert = resolved_.expert_at(state_.steps_done);
  return fitted_.can_decode_meanwhile && other.keeps_weights() &&
         other.fitted_.decoding.work == fitted_.decoding.work &&
         expert == resolved_.expert_at(resolved_.size.steps - 1) &&
         worker_.weights.holds(expert, fitted_.steps.streaming) &&
         worker_.weights.holds_decoders(fitted_.decoding_cards);
}

}  // namespace sparsp
