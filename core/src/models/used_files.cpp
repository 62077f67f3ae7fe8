#include "models/used_files.hpp"

#include "models/families.hpp"
#include "text/tokenizer_files.hpp"
#include "weights/weight_set.hpp"

namespace sparsp {

void list_used_files(const std::filesystem::path& path, const ModelFiles& given,
                     VideoModel& model) {
  ModelInfo& info = model.info;
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<ModelFile> files;
  const auto add = [&](const std::string& part, const fs::path& file) {
    if (fs::is_regular_file(file, error)) files.push_back({part, file});
  };
  const auto add_weights = [&](const std::string& part, const fs::path& source) {
    const WeightSet weights(source);
    for (const auto& file : weights.files()) add(part, file->path);
    if (!fs::is_directory(source, error)) return;
    add(part, source / "config.json");
    for (const auto& entry : fs::directory_iterator(source, error)) {
      if (entry.path().string().ends_with(".index.json")) add("search_paths", entry);
    }
  };
  for (const ModelPart& part : info.parts) {
    if (part.name != "vae_encoder") add_weights(part.name, part.source);
  }
  if (fs::exists(index_in(path), error)) {
    for (const fs::path& file :
         tokenizer_files(given.tokenizer.empty() ? path / "tokenizer" : given.tokenizer))
      add("tokenizer", file);
    for (const fs::path& file : tokenizer_files(path / "tokenizer_2")) add("tokenizer_2", file);
    add("config", index_in(path));
    for (const char* name :
         {"scheduler/scheduler_config.json", "image_processor/preprocessor_config.json",
          "audio_scheduler/scheduler_config.json", "processor/preprocessor_config.json"})
      add("config", path / name);
  }
  add("description", path / "sparsp.json");
  for (const Lora& lora : info.loras) add_weights("lora", lora.file);
  for (const fs::path& config : model.experts[0].adapter_configs()) add("lora", config);
  info.files.insert(info.files.begin(), files.begin(), files.end());
}

}  // namespace sparsp
