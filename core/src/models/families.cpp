#include "models/families.hpp"

#include <fmt/ranges.h>

#include "models/cogvideox/model.hpp"
#include "models/finding/expert_names.hpp"
#include "models/h3/model.hpp"
#include "models/hunyuan/model.hpp"
#include "models/used_files.hpp"
#include "models/wan/companions.hpp"
#include "models/wan/experts.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

constexpr std::array kFamilies{
    Family{"WanPipeline", wan::read_architecture, wan::open_folder},
    Family{"WanImageToVideoPipeline", wan::read_architecture, wan::open_folder},
    Family{"HunyuanVideoPipeline", hunyuan::read_architecture, hunyuan::open_folder},
    Family{"CogVideoXPipeline", cogvideox::read_architecture, cogvideox::open_folder},
    Family{"MiniMaxH3ModularPipeline", h3::read_architecture, h3::open_folder},
};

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
    KnownSize{"wan-a14b-720p", 1280, 720,
              R"({"_class_name": "WanPipeline", "boundary_ratio": 0.9})"},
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
    KnownSize{"h3-768p", 1344, 768, R"({"_class_name": "MiniMaxH3ModularPipeline"})",
              R"({"adaln_table_rows": 1025, "time_embed_dim": 8})"},
};

}  // namespace

std::vector<std::string> known_size_names() {
  std::vector<std::string> names;
  names.reserve(kKnownSizes.size());
  for (const KnownSize& size : kKnownSizes) names.emplace_back(size.name);
  return names;
}

Architecture architecture_of(const std::string& name, const char* index, const char* transformer,
                             const char* vae) {
  const Config pipeline = Config::of(index, name);
  return family_of(pipeline).read_architecture(pipeline, Config::of(transformer, name),
                                               Config::of(vae, name));
}

double expert_boundary_of(const std::string& model) {
  const auto* known = std::ranges::find(kKnownSizes, model, &KnownSize::name);
  const Config index =
      known != kKnownSizes.end() ? Config::of(known->index, model) : Config(index_in(model));
  return index.get("boundary_ratio", 0.0);
}

Architecture architecture_named(const std::string& model) {
  const auto* known = std::ranges::find(kKnownSizes, model, &KnownSize::name);
  if (known == kKnownSizes.end()) {
    std::error_code error;
    require(std::filesystem::is_directory(model, error),
            "{} is neither a model folder nor one of {}", model,
            fmt::join(known_size_names(), ", "));
    return read_architecture(model);
  }
  Architecture architecture = architecture_of(model, known->index, known->transformer, known->vae);
  architecture.defaults.width = known->width;
  architecture.defaults.height = known->height;
  return architecture;
}

std::filesystem::path index_in(const std::filesystem::path& folder) {
  const std::filesystem::path plain = folder / "model_index.json";
  const std::filesystem::path modular = folder / "modular_model_index.json";
  std::error_code error;
  return !exists(plain, error) && exists(modular, error) ? modular : plain;
}

const Family& family_of(const Config& index) {
  const auto pipeline = index.get<std::string>("_class_name", "pipeline without a name");
  const auto* found = std::ranges::find(kFamilies, pipeline, &Family::pipeline);
  require(found != kFamilies.end(),
          "{} describes a {}, which SparSP does not run; it runs Wan2.1, Wan2.2 and MiniMax-H3 "
          "from text or an "
          "image, and HunyuanVideo and CogVideoX from text",
          index.origin(), pipeline);
  return *found;
}

std::string name_of_folder(const std::filesystem::path& folder) {
  const std::filesystem::path whole = std::filesystem::canonical(folder);
  std::string cached = whole.parent_path().parent_path().filename();
  const bool is_snapshot =
      whole.parent_path().filename() == "snapshots" && remove_prefix(cached, "models--");
  return is_snapshot ? replace_all(cached, "--", "/") : whole.filename().string();
}

Architecture read_architecture(const std::filesystem::path& folder) {
  const Config index(index_in(folder));
  return family_of(index).read_architecture(index, Config(folder / "transformer" / "config.json"),
                                            Config(folder / "vae" / "config.json"));
}

std::unique_ptr<VideoModel> open_model(const std::filesystem::path& path, const ModelFiles& files) {
  std::error_code error;
  require(!path.empty(), "the model's name is empty");
  require(std::filesystem::exists(path, error), "there is no model at {}", path.string());
  const std::filesystem::path index = index_in(path);
  std::unique_ptr<VideoModel> model = std::filesystem::exists(index, error)
                                          ? family_of(Config(index)).open(path, files)
                                          : h3::open_files(path, files);
  if (!model) model = wan::open_files(path, files);
  const Architecture& architecture = model->architecture;
  require(files.image_encoder.empty() || architecture.image_width > 0,
          "{} has no use for an image encoder", architecture.family);
  require(files.audio_vae.empty() || model->info.sample_rate > 0,
          "{} makes no sound, and has no use for an audio VAE", architecture.family);
  require(files.second_expert.empty() || files.second_expert == wan::kNoSecondExpert ||
              model->experts.size() > 1,
          "{} has no use for a second expert", architecture.family);
  std::vector<Lora> loras = files.loras;
  for (Lora& lora : loras) lora.file = find_lora(lora.file, path);
  model->finish(model->experts.size() > 1 ? assign_to_experts(loras, model->info.warnings) : loras);
  list_used_files(path, files, *model);
  if (model->info.name.empty()) model->info.name = name_of_folder(path);
  return model;
}

}  // namespace sparsp
