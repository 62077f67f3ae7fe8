#include "stages/encoded_request.hpp"

#include <fmt/core.h>

namespace sparsp {
namespace {

void require_finite_from(std::span<const float> values, const char* encoder) {
  if (are_finite(values)) return;
  throw std::runtime_error(
      fmt::format("the {} gave a NaN or an infinity; its weights may be damaged", encoder));
}

}  // namespace

EncodedRequest::EncodedRequest(const VideoModel& model, Device& device, DType type,
                               const ResolvedRequest& resolved,
                               std::span<const Condition> conditions, const Axes& grid,
                               const LayerProgress& progress) {
  device.make_current();
  int layers = 1;
  prompts = model.encode_text(device, type, resolved.prompts,
                              [&](int done, int total) { progress(done, layers = total); });
  if (!conditions.empty())
    given =
        model.encode_conditions(device, type, conditions, grid, [&] { progress(layers, layers); });
  for (Conditioning& prompt : prompts) {
    if (!conditions.empty()) prompt.image_states = given.states;
    prompt.guidance = resolved.size.guidance;
  }
}

void EncodedRequest::require_finite() const {
  for (const Conditioning& prompt : prompts) {
    require_finite_from(prompt.states, "text encoder");
    require_finite_from(prompt.pooled, "second text encoder");
  }
  require_finite_from(given.states, "image encoder");
  if (given.input) require_finite_from(given.input->values(), "VAE's encoder");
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
