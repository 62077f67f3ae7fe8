#include "models/bare_transformer.hpp"

#include "models/h3/model.hpp"
#include "models/h3/names.hpp"
#include "models/wan/model.hpp"
#include "models/wan/single_files.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// The VAE only says how many pixels a latent cell is, which is nothing to the transformer.
Architecture architecture_without_vae(const Config& transformer) {
  const bool is_5b = transformer.get("out_channels", 16) != 16;
  const char* vae = is_5b ? R"({"z_dim": 48, "is_residual": true, "patch_size": 2})" : "{}";
  return wan::read_architecture(Config::of("{}", transformer.origin()), transformer,
                                Config::of(vae, "Wan's own"));
}

}  // namespace

std::unique_ptr<BareTransformer> BareTransformer::open(const WeightSet& weights,
                                                       const std::string& config) {
  std::optional<Component> found = h3::find_transformer(weights);
  const Config given = Config::of(config.empty() ? "{}" : config, "the transformer's config");
  if (!found && weights.has("audio_proj_in.weight")) found = h3::with_split_mlps({weights, given});
  if (found) {
    const Config none = Config::of("{}", "H3's own");
    return std::make_unique<BareTransformer>(h3::read_architecture(none, found->config, none),
                                             found->weights);
  }
  found = wan::find_transformer(weights);
  if (!found)
    reject("{} is not a transformer of Wan or MiniMax-H3: it holds {}", weights.origin(),
           describe_contents(weights));
  const std::string variant = wan::unsupported_variant(*found);
  require(variant.empty(), "{} is Wan's {} variant, which SparSP does not run", weights.origin(),
          variant);
  return std::make_unique<BareTransformer>(
      architecture_without_vae(config.empty() ? found->config : given), found->weights);
}

BareTransformer::BareTransformer(Architecture sizes, const WeightSet& weights)
    : VideoModel(std::move(sizes), {}, weights, WeightSet()) {
  architecture.takes_keyframes ? h3::allow_spare_tensors(*this) : wan::allow_spare_tensors(*this);
  check_experts();
  info.name = std::filesystem::path(weights.origin()).filename();
  info.defaults = architecture.defaults;
}

PromptTokens BareTransformer::tokenize(const std::string& /*prompt*/) const {
  if (architecture.joint_text_tokens == 0 || prompts.empty()) return {};
  int tokens = count_of(prompts[0].states) / architecture.sizes.text_width;
  for (const Keyframe& keyframe : prompts[0].keyframes)
    tokens += volume_of(keyframe.latents.grid());
  return {.joint_tokens = tokens};
}

std::vector<TensorAlias> BareTransformer::aliases_of(const std::string& name) const {
  if (architecture.takes_keyframes) return h3::aliases_of(name);
  return {{wan::original_transformer_name(name), {name}}};
}

void BareTransformer::check_lora(const WeightSet& file) const { h3::check_lora(file); }

}  // namespace sparsp
