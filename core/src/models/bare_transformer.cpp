#include "models/bare_transformer.hpp"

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
  std::optional<Component> found = wan::find_transformer(weights);
  if (!found)
    reject("{} is not a Wan transformer: it holds {}", weights.origin(),
           describe_contents(weights));
  const std::string variant = wan::unsupported_variant(*found);
  require(variant.empty(), "{} is Wan's {} variant, which SparSP does not run", weights.origin(),
          variant);
  if (!config.empty()) found->config = Config::of(config, "the transformer's config");
  return std::make_unique<BareTransformer>(*found);
}

BareTransformer::BareTransformer(const Component& transformer)
    : VideoModel(architecture_without_vae(transformer.config), {}, transformer.weights,
                 WeightSet()) {
  wan::allow_spare_tensors(*this);
  check_experts();
  info.name = std::filesystem::path(transformer.weights.origin()).filename();
  info.defaults = architecture.defaults;
}

std::string BareTransformer::original_name(const std::string& name) const {
  return wan::original_transformer_name(name);
}

}  // namespace sparsp
