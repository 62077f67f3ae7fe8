#include "stages/encoded_request.hpp"

#include <fmt/format.h>

#include "sparsp/names.hpp"

namespace sparsp {
namespace {

void require_finite_from(std::span<const float> values, const char* encoder) {
  if (are_finite(values)) return;
  throw std::runtime_error(
      fmt::format("the {} gave a NaN or an infinity; its weights may be damaged", encoder));
}

Digests key_of_conditions(const ResolvedRequest& resolved) {
  Digests key = digest_pictures(resolved.completed.request);
  if (!resolved.conditions.video) key.erase("source video");
  key["framing"] = fmt::format("{} {}", fmt::join(resolved.shape.grid, " "),
                               name_of(resolved.conditions.convention));
  return key;
}

template <typename Key, typename Value>
auto entry_for(const Key& key, const std::list<std::pair<Key, Value>>& kept) {
  return std::ranges::find(kept, key, &std::pair<Key, Value>::first);
}

template <typename Key, typename Value>
const Value& kept_or_made(const Key& key, std::list<std::pair<Key, Value>>& kept,
                          const auto& make) {
  constexpr std::size_t kMostKept = 4;
  if (const auto found = entry_for(key, kept); found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
  } else {
    kept.emplace_front(key, make());
    if (kept.size() > kMostKept) kept.pop_back();
  }
  return kept.front().second;
}

}  // namespace

bool KeptEncodings::holds(const ResolvedRequest& resolved) const {
  return entry_for(resolved.prompts, prompts_) != prompts_.end() &&
         (resolved.conditions.is_empty() ||
          entry_for(key_of_conditions(resolved), conditions_) != conditions_.end());
}

EncodedRequest::EncodedRequest(const VideoModel& model, Device& device, DType type,
                               const ResolvedRequest& resolved, const Conditions& conditions,
                               const Axes& grid, KeptEncodings& kept,
                               const LayerProgress& progress) {
  device.make_current();
  int layers = 1;
  prompts = kept_or_made(resolved.prompts, kept.prompts_, [&] {
    return model.encode_text(device, type, resolved.prompts,
                             [&](int done, int total) { progress(done, layers = total); });
  });
  if (!conditions.is_empty()) {
    given = kept_or_made(key_of_conditions(resolved), kept.conditions_, [&] {
      return model.encode_conditions(device, type, conditions, grid,
                                     [&] { progress(layers, layers); });
    });
  }
  for (Conditioning& prompt : prompts) {
    if (conditions.first) prompt.image_states = given.states;
    prompt.guidance = resolved.size.guidance;
  }
  for (Keyframe keyframe : given.keyframes) {
    Latents noise = keyframe.latents;
    noise.draw_noise(resolved.completed.request.seed, count_of(prompts[0].keyframes));
    std::ranges::transform(
        noise.values(), keyframe.latents.values(), keyframe.latents.values().begin(),
        [](float drawn, float clean) { return std::lerp(drawn, clean, Keyframe::kSignal); });
    prompts[0].keyframes.push_back(std::move(keyframe));
  }
}

void EncodedRequest::require_finite() const {
  for (const Conditioning& prompt : prompts) {
    require_finite_from(prompt.states, "text encoder");
    require_finite_from(prompt.pooled, "second text encoder");
  }
  require_finite_from(given.states, "image encoder");
  if (given.input) require_finite_from(given.input->values(), "VAE's encoder");
  if (given.source) require_finite_from(given.source->values(), "VAE's encoder");
  for (const Keyframe& keyframe : given.keyframes)
    require_finite_from(keyframe.latents.values(), "VAE's encoder");
  for (const auto& frame : given.clean_frames)
    require_finite_from(frame.second.values(), "VAE's encoder");
}

PassSetup EncodedRequest::pass_setup(const Architecture& model,
                                     const ResolvedRequest& resolved) const {
  std::vector<int> clean_frames;
  clean_frames.reserve(given.clean_frames.size());
  for (const auto& frame : given.clean_frames) clean_frames.push_back(frame.first);
  return {.shape = resolved.shape,
          .pattern = resolved.pattern,
          .sequence = model.sequence_for(resolved.shape.grid, resolved.prompts[0].joint_tokens,
                                         clean_frames),
          .prompts = prompts};
}

PassOptions pass_options(const ResolvedRequest& resolved) {
  const Request& request = resolved.completed.request;
  return {.strategy = request.strategy,
          .may_split_guidance = std::ranges::min(resolved.guidances) > 1};
}

}  // namespace sparsp
