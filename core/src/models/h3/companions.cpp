#include <fmt/ranges.h>

#include "models/encoders/qwen.hpp"
#include "models/finding/part_search.hpp"
#include "models/h3/audio_decoder.hpp"
#include "models/h3/model.hpp"
#include "models/h3/names.hpp"
#include "models/h3/vae.hpp"
#include "models/wan/experts.hpp"
#include "support/require.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::h3 {
namespace {

namespace fs = std::filesystem;

/// It has the same tensors as the model for text and keyframes.
bool is_for_references(const fs::path& file) {
  return file.filename().string().find("ref2v") != std::string::npos;
}

bool holds_h3(const fs::path& file) {
  try {
    return find_transformer(WeightSet(file)).has_value();
  } catch (const InvalidArgument&) {
    return false;  // the search for Wan says what is wrong with it
  }
}

Paths transformers_at(const fs::path& path) {
  std::error_code error;
  if (!is_directory(path, error)) return holds_h3(path) ? Paths{path} : Paths();
  if (std::vector<std::string> unreadable; !wan::transformers_in(path, unreadable).empty())
    return {};
  Paths files = list_weights(path, 0);
  for (const char* folder : {"diffusion_models", "unet", "models/diffusion_models", "models/unet"})
    std::ranges::copy(list_weights(path / folder, 2), std::back_inserter(files));
  std::erase_if(files,
                [](const fs::path& file) { return is_for_references(file) || !holds_h3(file); });
  return files;
}

/// The encoder's file has none, but ComfyUI itself does.
fs::path tokenizer_near(const fs::path& transformer, const fs::path& encoder) {
  std::error_code error;
  for (const fs::path& part : {encoder, transformer}) {
    for (fs::path folder = absolute(part); folder.has_relative_path();
         folder = folder.parent_path()) {
      for (const char* place : {"comfy/text_encoders/qwen25_tokenizer", "qwen25_tokenizer"}) {
        if (exists(folder / place, error)) return folder / place;
      }
    }
  }
  reject(
      "{} holds no tokenizer, and lies outside ComfyUI's folder; give its "
      "comfy/text_encoders/qwen25_tokenizer or Qwen3-VL's tokenizer.json with --tokenizer",
      encoder.string());
}

std::unique_ptr<VideoModel> open_with_companions(const fs::path& file, const Component& transformer,
                                                 const ModelFiles& given) {
  const ModelFolders near(file);
  const Config preprocessing = Config::of(R"({"min_pixels": 3136})", "ComfyUI's settings");
  std::vector<std::string> missing;
  const auto find = [&](const fs::path& named, const ModelFolders::Kinds& kinds,
                        const PartSearch::Part& part,
                        const char* published) -> std::optional<Component> {
    if (!named.empty()) return open_component(kinds[0], named, part.recognize);
    std::vector<Paths> groups = near.weights(kinds);
    groups.insert(groups.begin(), list_weights(absolute(file).parent_path(), 0));
    PartSearch search(part);
    std::optional<Component> found = search.choose(groups);
    if (!found)
      missing.push_back(search.describe_lack(
          fmt::format("put {}.safetensors in models/{}", published, kinds[0])));
    return found;
  };
  const auto is_vae = [](const Component& found) {
    return check_encoder(found.weights, VaeConfig(found.config)) > 0;
  };
  const auto is_audio_vae = [](const Component& found) {
    return AudioDecoder(found).parameters > 0;
  };
  const auto is_encoder = [&](const Component& found) {
    return found.config.section("text_config").get("hidden_size", 0) ==
               transformer.config.get("text_dim", 0) &&
           QwenEncoder(found, preprocessing, kEncoderLayers).info().parameters > 0;
  };
  const auto vae = find(given.vae, {"vae", "VAE"},
                        {"the VAE", "--vae", find_vae, is_vae, "^minimax h 3 video vae$", "h 3"},
                        "minimax_h3_video_vae_int8_convrot");
  const auto audio_vae = find(given.audio_vae, {"vae", "VAE", "audio_vae"},
                              {"the audio VAE", "--audio-vae", find_audio_vae, is_audio_vae,
                               "^minimax h 3 audio vae$", "audio"},
                              "minimax_h3_audio_vae_fp32");
  const auto encoder = find(given.text_encoder, {"text_encoders", "text_encoder", "clip"},
                            {"the text encoder", "--text-encoder", find_qwen, is_encoder,
                             "^qwen 3 vl 32 b minimax h 3( nvfp 4| awq)*$", "qwen"},
                            "qwen3vl_32b_minimax_h3_nvfp4_awq");
  if (!vae || !audio_vae || !encoder)
    reject("{} lacks {}", file.string(), fmt::join(missing, "; and "));
  const fs::path tokenizer =
      given.tokenizer.empty() ? tokenizer_near(file, encoder->weights.origin()) : given.tokenizer;
  std::unique_ptr<VideoModel> model = assemble(
      {transformer, *vae, *audio_vae, *encoder, open_tokenizer(tokenizer), preprocessing,
       SolverConfig(Config::of(R"({"_class_name": "MiniMaxH3Scheduler"})", "the defaults"))});
  for (const fs::path& part : tokenizer_files(tokenizer))
    model->info.files.push_back({"tokenizer", part});
  if (!near.settings().empty()) model->info.files.push_back({"search_paths", near.settings()});
  model->info.name = file.stem();
  return model;
}

}  // namespace

std::unique_ptr<VideoModel> open_files(const fs::path& path, const ModelFiles& files) {
  const Paths found = transformers_at(path);
  if (found.empty()) return nullptr;
  const std::vector<std::string> names(found.begin(), found.end());
  require(found.size() == 1, "{} holds several models; name one of them: {}", path.string(),
          fmt::join(names, ", "));
  require(!is_for_references(found[0]),
          "{} is H3's model for references, which SparSP does not run; use the fl2va one",
          names[0]);
  const WeightSet file(whole_of(found[0]));
  // Their names are ComfyUI's, but not the order of their rows.
  require(file.files().size() == 1,
          "{} is the makers' own form of H3, which SparSP does not read; use ComfyUI's file or the "
          "Diffusers folder",
          names[0]);
  const std::optional<Component> transformer = find_transformer(file);
  return transformer ? open_with_companions(found[0], *transformer, files) : nullptr;
}

}  // namespace sparsp::h3
