#include "models/families.hpp"

#include "models/cogvideox/model.hpp"
#include "models/finding/expert_names.hpp"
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
};

}  // namespace

const Family& family_of(const Config& index) {
  const auto pipeline = index.get<std::string>("_class_name", "pipeline without a name");
  const auto* found = std::ranges::find(kFamilies, pipeline, &Family::pipeline);
  require(found != kFamilies.end(),
          "{} describes a {}, which SparSP does not run; it runs Wan2.1 and Wan2.2 from text or an "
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
  const Config index(folder / "model_index.json");
  return family_of(index).read_architecture(index, Config(folder / "transformer" / "config.json"),
                                            Config(folder / "vae" / "config.json"));
}

std::unique_ptr<VideoModel> open_model(const std::filesystem::path& path, const ModelFiles& files) {
  std::error_code error;
  require(!path.empty(), "the model's name is empty");
  require(std::filesystem::exists(path, error), "there is no model at {}", path.string());
  const std::filesystem::path index = path / "model_index.json";
  std::unique_ptr<VideoModel> model = std::filesystem::exists(index, error)
                                          ? family_of(Config(index)).open(path, files)
                                          : wan::open_files(path, files);
  const Architecture& architecture = model->architecture;
  require(files.image_encoder.empty() || architecture.image_width > 0,
          "{} has no use for an image encoder", architecture.family);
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
