#include "models/video_model.hpp"

#include <fmt/format.h>

#include "support/require.hpp"
#include "weights/lora.hpp"

namespace sparsp {

EncodedConditions VideoModel::encode_conditions(
    Device& /*device*/, DType /*type*/, const Conditions& /*conditions*/, const Axes& /*grid*/,
    const std::function<void()>& /*check_cancelled*/) const {
  reject("{} cannot start from a video; Wan can", architecture.family);
}

PromptTokens VideoModel::tokenize_as_comfyui(const std::string& /*prompt*/) const {
  reject("the convention \"comfyui\" is for Wan, not for {}", architecture.family);
}

void VideoModel::add_encoder(const std::string& name, const EncoderInfo& encoder, int wanted_width,
                             int tokenizer_size) {
  require(encoder.width == wanted_width, "{} gives {} values a token, but the transformer takes {}",
          encoder.origin, encoder.width, wanted_width);
  require(tokenizer_size <= encoder.vocabulary_size,
          "the tokenizer has {} tokens, but {} knows only {}", tokenizer_size, encoder.origin,
          encoder.vocabulary_size);
  info.parts.push_back({name, encoder.origin, encoder.parameters});
}

void VideoModel::add_lora(const WeightSet& file, const Lora& lora) {
  constexpr double kStrongest = 100;
  const std::string& name = file.origin();
  require(experts.size() > 1 || !lora.strength_2,
          "{} has two strengths, but the model has one transformer", name);
  if (!is_lora(file))
    reject("{} is not a LoRA of a kind that SparSP reads: it holds {}", name,
           describe_contents(file));
  check_lora(file);
  const AdapterTarget target{.family = architecture.family,
                             .aliases_of = std::bind_front(&VideoModel::aliases_of, this),
                             .dropped_layers = dropped_layers,
                             .latent_channels = architecture.latents.channels};
  const Adapter adapter(file);
  std::vector<std::string> left_out;
  for (WeightSet& expert : experts) {
    const double strength = &expert == experts.data() ? lora.strength : lora.strength_2.value_or(0);
    require(std::abs(strength) <= kStrongest, "the strength of {} is {}; it must be from -{} to {}",
            name, strength, kStrongest, kStrongest);
    left_out = adapter.apply_to(expert, strength, target);
  }
  if (left_out.empty()) return;
  info.warnings.push_back(
      fmt::format("{} also adapts {} layers that this model has dropped, such as \"{:.200}\"; the "
                  "rest of it applies",
                  std::filesystem::path(name).filename().string(), left_out.size(), left_out[0]));
}

void VideoModel::check_experts() {
  for (const WeightSet& expert : experts) {
    WeightLoader checker(expert);
    architecture.load_transformer(checker, DType::f32, architecture.sizes.layers);
    checker.require_all_used(unused_tensors);
    info.parts.push_back({&expert == experts.data() ? "transformer" : "transformer_2",
                          expert.origin(), checker.parameters()});
  }
}

void VideoModel::finish(const std::vector<Lora>& loras) {
  check_experts();
  info.loras = loras;
  for (const Lora& lora : loras) add_lora(WeightSet(lora.file), lora);
  WeightLoader checker(vae);
  architecture.load_decoder(checker);
  checker.require_all_used(unused_vae_tensors);
  info.parts.push_back({"vae", vae.origin(), checker.parameters()});
  info.family = architecture.family;
  info.defaults = architecture.defaults;
  info.defaults.sampler = solver.sampler;
  info.defaults.shift = solver.shift;
}

}  // namespace sparsp
