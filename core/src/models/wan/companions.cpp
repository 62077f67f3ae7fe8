#include "models/wan/companions.hpp"

#include <fmt/format.h>

#include <set>

#include "models/encoders/clip.hpp"
#include "models/encoders/t5.hpp"
#include "models/finding/expert_names.hpp"
#include "models/finding/part_search.hpp"
#include "models/wan/experts.hpp"
#include "models/wan/single_files.hpp"
#include "models/wan/tokenizer_search.hpp"
#include "models/wan/vae_decoder.hpp"
#include "models/wan/vae_encoder.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::wan {
namespace {

namespace fs = std::filesystem;

/// Finds the parts that go with a transformer, and notes those that it misses.
class Companions {
 public:
  Companions(const Component& transformer, const ModelFiles& given)
      : transformer_(transformer.weights.origin()),
        config_(transformer.config),
        given_(given),
        near_(transformer_) {}

  [[nodiscard]] bool is_5b() const { return config_.get("out_channels", 0) != 16; }
  [[nodiscard]] bool takes_image() const {
    return config_.get("in_channels", 0) > config_.get("out_channels", 0);
  }
  [[nodiscard]] const fs::path& settings() const { return near_.settings(); }

  std::optional<Component> vae() {
    const auto fits = [&](const Component& found) {
      if (found.config.get("z_dim", 0) != config_.get("out_channels", 0)) return false;
      // Qwen-Image's has the same tensors, with a decoder that was tuned for still pictures.
      require(
          fs::path(found.weights.origin()).filename().string().find("qwen") == std::string::npos,
          "{} is another model's", found.weights.origin());
      WeightLoader checker(found.weights);
      read_architecture(Config::of("{}", transformer_), config_, found.config)
          .load_decoder(checker);
      if (takes_image() || is_5b()) std::ignore = EncoderWeights(checker, VaeConfig(found.config));
      checker.require_all_used({"encoder.", "quant_conv."});
      return true;
    };
    return find(given_.vae, {"vae", "VAE"},
                {"the VAE", "--vae", find_vae, fits,
                 is_5b() ? R"(^wan 2 ?2 vae( \d)?$)" : R"(^wan 2 ?1 vae( \d)?$)", R"(\bvae\b)"},
                fmt::format("put {} in models/vae",
                            is_5b() ? "wan2.2_vae.safetensors" : "wan_2.1_vae.safetensors"));
  }

  std::optional<Component> text_encoder() {
    const auto fits = [&](const Component& found) {
      if (found.config.get<std::string>("model_type", "") != "umt5" ||
          found.config.get("d_model", 0) != config_.get("text_dim", 0))
        return false;
      std::ignore = T5Encoder(found);
      std::ignore = tokenizer(found);
      return true;
    };
    return find(given_.text_encoder, text_kinds(),
                {"the text encoder", "--text-encoder", find_t5, fits,
                 R"(^(models t 5 )?umt 5 xxl( enc| encoder)?( \d)?$)", "t 5|text encoder"},
                "put umt5_xxl_fp8_e4m3fn_scaled.safetensors in models/text_encoders");
  }

  [[nodiscard]] FoundTokenizer tokenizer(const Component& encoder) const {
    return given_.tokenizer.empty()
               ? find_tokenizer(encoder, transformer_, near_.weights(text_kinds()))
               : open_tokenizer_for(encoder, given_.tokenizer);
  }

  std::optional<Component> image_encoder() {
    if (!config_.has("image_dim")) return std::nullopt;
    const auto fits = [&](const Component& found) {
      if (found.config.get("hidden_size", 0) != config_.get("image_dim", 0)) return false;
      std::ignore = ClipImageEncoder(found, Config::of("{}", "the defaults"));
      return true;
    };
    // Some custom nodes keep it among the text encoders.
    return find(given_.image_encoder, {"image_encoder", "clip_vision", "text_encoders", "clip"},
                {"the image encoder", "--image-encoder", find_clip_vision, fits,
                 "^clip vision h$|open clip xlm roberta large vit huge", "clip|image encoder"},
                "put clip_vision_h.safetensors in models/clip_vision");
  }

  std::vector<std::string> missing;

 private:
  static ModelFolders::Kinds text_kinds() { return {"text_encoder", "text_encoders", "clip"}; }

  std::optional<Component> find(const fs::path& given, const ModelFolders::Kinds& kinds,
                                const PartSearch::Part& part, const std::string& advice) {
    if (!given.empty()) return open_component(kinds[0], given, part.recognize);
    std::error_code error;
    fs::path folder = fs::absolute(transformer_).lexically_normal();
    if (!fs::is_directory(folder, error)) folder = folder.parent_path();
    std::vector<Paths> groups{{transformer_}, list_weights(folder, 0)};
    if (read_expert_name(folder)) groups.push_back(list_weights(folder / "..", 0));
    // Another model's all-in-one file lends no part.
    for (std::size_t i = 1; i < groups.size(); ++i) std::erase_if(groups[i], holds_transformer);
    for (const Paths& files : near_.weights(kinds)) groups.push_back(files);
    PartSearch search(part);
    std::optional<Component> found = search.choose(groups);
    if (!found) missing.push_back(search.describe_lack(advice));
    return found;
  }

  static bool holds_transformer(const fs::path& file) {
    try {
      return find_transformer(WeightSet(file)).has_value();
    } catch (const InvalidArgument&) {
      return false;  // the search says what is wrong with it
    }
  }

  fs::path transformer_;
  Config config_;
  const ModelFiles& given_;
  ModelFolders near_;
};

std::unique_ptr<VideoModel> open_with_companions(const fs::path& file, const ModelFiles& files) {
  const Experts experts = open_experts(file, files.second_expert);
  Companions near(experts.first, files);
  if (!experts.lack.empty()) near.missing.push_back(experts.lack);
  const auto vae = near.vae();
  const auto text_encoder = near.text_encoder();
  const auto image_encoder = near.image_encoder();
  if (!near.missing.empty() || !vae || !text_encoder)
    reject("{} lacks {}", file.string(), fmt::join(near.missing, "; and "));
  const FoundTokenizer tokenizer = near.tokenizer(*text_encoder);

  // These settings are those of the Diffusers folders.
  const std::string index =
      fmt::format(R"({{"expand_timesteps": {}, "boundary_ratio": {}}})", near.is_5b(),
                  !experts.second      ? "null"
                  : near.takes_image() ? "0.9"
                                       : "0.875");
  SolverConfig solver;
  solver.shift = near.is_5b() ? 5 : 3;
  std::unique_ptr<VideoModel> model =
      assemble({Config::of(index, file.string()), solver, experts.first,
                experts.second ? std::optional(experts.second->weights) : std::nullopt, *vae,
                *text_encoder, tokenizer.tokenizer, image_encoder});
  for (const std::filesystem::path& part : tokenizer_files(tokenizer.source)) {
    if (std::error_code ignored; exists(part, ignored))
      model->info.files.push_back({"tokenizer", part});
  }
  if (!near.settings().empty()) model->info.files.push_back({"search_paths", near.settings()});
  std::error_code error;
  if (const fs::path first = experts.first.weights.origin(); !fs::is_directory(first, error))
    model->info.name = first.stem();
  return model;
}

std::unique_ptr<VideoModel> open_only_model_in(const fs::path& folder, const ModelFiles& files) {
  std::vector<std::string> unreadable;
  const Paths transformers = transformers_in(folder, unreadable);
  require(!transformers.empty(),
          "{} holds no model: it has no model_index.json, and no Wan transformer in a safetensors "
          "or GGUF file{}",
          folder.string(), unreadable.empty() ? "" : "; " + unreadable[0]);
  std::map<std::string, std::unique_ptr<VideoModel>> working;  // by their first experts
  std::set<fs::path> used;
  std::vector<std::pair<fs::path, std::string>> failed;
  for (const fs::path& file : transformers) {
    try {
      std::unique_ptr<VideoModel> model = open_with_companions(file, files);
      std::error_code error;
      for (const WeightSet& expert : model->experts) used.insert(expert.origin());
      const std::string first = fs::weakly_canonical(model->experts[0].origin(), error);
      working.try_emplace(first, std::move(model));
    } catch (const InvalidArgument& error) {
      failed.emplace_back(file, error.what());
    }
  }
  if (working.empty()) throw InvalidArgument(failed.at(0).second);
  std::vector<std::string> names;
  names.reserve(working.size());
  for (const auto& entry : working) names.push_back(entry.second->experts[0].origin());
  require(working.size() == 1, "{} holds several models; name one of them: {}", folder.string(),
          fmt::join(names, ", "));
  std::unique_ptr<VideoModel> model = std::move(working.begin()->second);
  for (const auto& [file, reason] : failed) {
    if (!used.contains(file)) model->info.warnings.push_back("passed over a model: " + reason);
  }
  return model;
}

}  // namespace

std::unique_ptr<VideoModel> open_files(const fs::path& path, const ModelFiles& files) {
  std::error_code error;
  return fs::is_directory(path, error) ? open_only_model_in(path, files)
                                       : open_with_companions(path, files);
}

}  // namespace sparsp::wan
