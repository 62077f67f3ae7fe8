#include "stages/encoded_request.hpp"

#include <fmt/core.h>

namespace sparsp {
namespace {

void require_finite(std::span<const float> values, const char* encoder) {
  if (are_finite(values)) return;
  throw std::runtime_error(
      fmt::format("the {} gave a NaN or an infinity; its weights may be damaged", encoder));
}

}  // namespace

EncodedRequest::EncodedRequest(const VideoModel& model, Device& device, DType type,
                               const ResolvedRequest& resolved, const Image* image,
                               const Axes& grid, const LayerProgress& progress) {
  device.make_current();
  int layers = 1;
  prompts = model.encode_text(device, type, resolved.prompts,
                              [&](int done, int total) { progress(done, layers = total); });
  if (image != nullptr)
    start = model.encode_image(device, type, *image, grid, [&] { progress(layers, layers); });
  for (Conditioning& prompt : prompts) {
    prompt.image_states = start.states;
    prompt.guidance = resolved.size.guidance;
  }
  if (device.is_stand_in()) return;
  for (const Conditioning& prompt : prompts) {
    require_finite(prompt.states, "text encoder");
    require_finite(prompt.pooled, "second text encoder");
  }
  require_finite(start.states, "image encoder");
  if (start.input) require_finite(start.input->values(), "VAE's encoder");
  if (start.first_frame) require_finite(start.first_frame->values(), "VAE's encoder");
}

PassSetup EncodedRequest::input_for(const ResolvedRequest& resolved) const {
  return {resolved.shape, resolved.pattern, prompts, resolved.prompts[0].joint_tokens,
          start.first_frame.has_value()};
}

PassOptions pass_options(const ResolvedRequest& resolved) {
  const Request& request = resolved.completed.request;
  return {.strategy = request.strategy,
          .wire = request.wire,
          .qk = request.qk,
          .may_split_guidance = std::ranges::min(resolved.guidances) > 1};
}

}  // namespace sparsp
