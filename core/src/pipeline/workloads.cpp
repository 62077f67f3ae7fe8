#include "pipeline/workloads.hpp"

#include <fmt/format.h>

#include "models/description.hpp"
#include "models/families.hpp"
#include "request/resolved_request.hpp"
#include "sparsp/forecast.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

/// A published model, by what its configs change from Diffusers' defaults.
struct KnownSize {
  std::string_view name;
  int width, height;
  const char* index;
  const char* transformer = "{}";
  const char* vae = "{}";
};

constexpr const char* kWanIndex = R"({"_class_name": "WanPipeline"})";
constexpr const char* kCogIndex = R"({"_class_name": "CogVideoXPipeline"})";

constexpr std::array kKnownSizes{
    KnownSize{"wan-1.3b-480p", 832, 480, kWanIndex,
              R"({"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960})"},
    KnownSize{"wan-14b-480p", 832, 480, kWanIndex},
    KnownSize{"wan-14b-720p", 1280, 720, kWanIndex},
    KnownSize{"wan-i2v-480p", 832, 480, kWanIndex,
              R"({"in_channels": 36, "out_channels": 16, "image_dim": 1280})"},
    KnownSize{
        "wan-5b-720p", 1280, 704, R"({"_class_name": "WanPipeline", "expand_timesteps": true})",
        R"({"num_attention_heads": 24, "num_layers": 30, "ffn_dim": 14336, "in_channels": 48})",
        R"({"z_dim": 48, "base_dim": 160, "decoder_base_dim": 256, "is_residual": true, "patch_size": 2})"},
    KnownSize{"hunyuan-720p", 1280, 720, R"({"_class_name": "HunyuanVideoPipeline"})"},
    KnownSize{"cogvideox-2b", 720, 480, kCogIndex},
    KnownSize{
        "cogvideox-5b", 720, 480, kCogIndex,
        R"({"num_attention_heads": 48, "num_layers": 42, "use_rotary_positional_embeddings": true})"},
};

}  // namespace

std::vector<std::string> workload_names() {
  std::vector<std::string> names;
  names.reserve(kKnownSizes.size());
  for (const KnownSize& size : kKnownSizes) names.emplace_back(size.name);
  return names;
}

Architecture architecture_named(const std::string& model) {
  const auto* known = std::ranges::find(kKnownSizes, model, &KnownSize::name);
  if (known == kKnownSizes.end()) {
    std::error_code error;
    require(std::filesystem::is_directory(model, error),
            "{} is neither a model folder nor one of {}", model, fmt::join(workload_names(), ", "));
    return read_architecture(model);
  }
  const Config index = Config::of(known->index, model);
  Architecture architecture = family_of(index).read_architecture(
      index, Config::of(known->transformer, model), Config::of(known->vae, model));
  architecture.defaults.width = known->width;
  architecture.defaults.height = known->height;
  return architecture;
}

Workload describe_workload(const std::string& model, const Request& request) {
  const Architecture architecture = architecture_named(model);
  ModelInfo info{.name = model, .defaults = architecture.defaults};
  if (std::ranges::count(kKnownSizes, model, &KnownSize::name) == 0) {
    info.name = name_of_folder(model);
    read_description(model, info);
  }
  CompletedRequest completed{request, {}};
  const VideoSize size(completed, info.defaults, architecture);
  const TransformerSizes& sizes = architecture.sizes;
  return {info.name,       sizes.heads,     sizes.head_size,
          sizes.layers,    sizes.mlp_width, architecture.joint_text_tokens,
          size.grid,       size.steps,      size.is_guided,
          request.sparsity};
}

}  // namespace sparsp
