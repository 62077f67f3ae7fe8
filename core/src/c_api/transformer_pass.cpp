#include "sparsp/transformer_pass.hpp"

#include "c_api/named_options.hpp"
#include "support/c_guard.hpp"

struct sparsp_pass : sparsp::TransformerPass {
  using TransformerPass::TransformerPass;
};

namespace sparsp {
namespace {

WeightSource source_from(const sparsp_weights* given) {
  const sparsp_weights own = as_given(non_null(given, "the weights"));
  WeightSource source{.file = own.file != nullptr ? own.file : "",
                      .config = own.config != nullptr ? own.config : "",
                      .strength = own.strength};
  for (const sparsp_weight& one : std::span(
           own.count > 0 ? non_null(own.tensors, "the array of weights") : nullptr, own.count)) {
    const std::int64_t* shape =
        one.dimensions > 0 ? non_null(one.shape, "a weight's shape") : nullptr;
    source.tensors.push_back(
        {non_null(one.name, "a weight's name"),
         non_null(one.type, "a weight's type"),
         {shape, shape + one.dimensions},
         {static_cast<const std::byte*>(non_null(one.data, "a weight's data")), one.bytes}});
  }
  return source;
}

}  // namespace
}  // namespace sparsp

sparsp_status sparsp_pass_open(const sparsp_weights* transformer,
                               const sparsp_weights* const* loras, const char* const* options,
                               sparsp_pass** pass) {
  using namespace sparsp;
  return open_guarded(pass, [&] {
    NamedOptions named(options);
    RunSettings settings;
    named.take_scope(Option::Scope::hardware, settings);
    named.take({"speed", "sparsity", "strategy"}, settings);
    named.require_all_taken();
    std::vector<WeightSource> adapters;
    for (const auto* const* lora = loras; lora != nullptr && *lora != nullptr; ++lora)
      adapters.push_back(source_from(*lora));
    return std::make_unique<sparsp_pass>(source_from(transformer), adapters, settings);
  });
}

void sparsp_pass_close(sparsp_pass* pass) { delete pass; }

sparsp_status sparsp_pass_run(sparsp_pass* pass, const sparsp_pass_tensors* tensors,
                              const sparsp_callbacks* callbacks) {
  using namespace sparsp;
  return guarded([&] {
    const sparsp_pass_tensors own = as_given(non_null(tensors, "the tensors"));
    non_null(pass, "the pass")
        ->run({.batch = own.batch,
               .frames = own.frames,
               .rows = own.rows,
               .columns = own.columns,
               .latents = own.latents,
               .timesteps = own.timesteps,
               .text_tokens = own.text_tokens,
               .text = own.text,
               .image_tokens = own.image_tokens,
               .image = own.image,
               .prediction = own.prediction,
               .card = own.card,
               .stream = own.stream,
               .step = own.step,
               .steps = own.steps,
               .audio_steps = own.audio_steps,
               .audio_timestep = own.audio_timestep,
               .audio = own.audio,
               .audio_prediction = own.audio_prediction,
               .first_keyframe = own.first_keyframe,
               .last_keyframe = own.last_keyframe,
               .shows_picture = own.shows_picture},
              [told = as_given(callbacks)] {
                return told.should_cancel != nullptr && told.should_cancel(told.user) != 0;
              });
  });
}

sparsp_status sparsp_pass_unload(sparsp_pass* pass) {
  return sparsp::guarded([&] { sparsp::non_null(pass, "the pass")->unload(); });
}
