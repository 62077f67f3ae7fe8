#include "models/wan/model.hpp"

#include <tuple>

#include "models/wan/transformer.hpp"
#include "support/require.hpp"
#include "text/clean_prompt.hpp"

namespace sparsp::wan {
namespace {

namespace fs = std::filesystem;

fs::path checked_folder(const fs::path& folder) {
  std::error_code error;
  require(fs::exists(folder, error), "there is no model at {}", folder.string());
  require(fs::exists(folder / "model_index.json", error),
          "{} is not a Diffusers folder: it has no model_index.json", folder.string());
  const Config index(folder / "model_index.json");
  const auto pipeline = index.get<std::string>("_class_name", "");
  require(pipeline == "WanPipeline",
          "{} holds a {}; SparSP runs Wan2.1 text-to-video (WanPipeline)", folder.string(),
          pipeline.empty() ? "pipeline without a name" : pipeline);
  require(!index.has("boundary_ratio") && !index.get("expand_timesteps", false),
          "{} holds a Wan2.2 model; SparSP runs Wan2.1 text-to-video", folder.string());
  return folder;
}

}  // namespace

Request default_request() {
  return {.width = 832, .height = 480, .frames = 81, .fps = 16, .steps = 50, .guidance = 5};
}

Configs::Configs(const fs::path& folder)
    : transformer(Config(checked_folder(folder) / "transformer" / "config.json")),
      vae(Config(folder / "vae" / "config.json")) {}

Model::Model(const fs::path& folder)
    : Configs(folder),
      solver(Config(folder / "scheduler" / "scheduler_config.json")),
      transformer_files(folder / "transformer"),
      vae_files(folder / "vae"),
      text_encoder(folder / "text_encoder"),
      tokenizer(folder / "tokenizer" / "tokenizer.json") {
  WeightLoader transformer_checker(transformer_files);
  WeightLoader vae_checker(vae_files);
  std::ignore = TransformerWeights(transformer_checker, transformer, DType::f32);
  std::ignore = DecoderWeights(vae_checker, vae);
  info.family = "Wan2.1 text-to-video";
  info.parts = {{"text_encoder", text_encoder.parameters()},
                {"transformer", transformer_checker.require_all_used()},
                {"vae", vae_checker.require_all_used({"encoder.", "quant_conv."})}};

  const std::string name = folder.string();
  require(text_encoder.width() == transformer.text_width,
          "in {}, the text encoder gives {} values a token, but the transformer takes {}", name,
          text_encoder.width(), transformer.text_width);
  require(vae.channels == transformer.channels,
          "in {}, the VAE has {} latent channels, but the transformer has {}", name, vae.channels,
          transformer.channels);
  require(tokenizer.vocabulary_size() <= text_encoder.vocabulary_size(),
          "in {}, the tokenizer has {} tokens, but the text encoder knows only {}", name,
          tokenizer.vocabulary_size(), text_encoder.vocabulary_size());

  info.defaults = default_request();
  info.defaults.sampler = solver.sampler;
  info.defaults.shift = solver.shift;
}

Axes Configs::token_stride() const {
  const Axes pixels = vae.stride();
  return {pixels[0], pixels[1] * transformer.patch[1], pixels[2] * transformer.patch[2]};
}

Tokenizer::Encoding Model::tokenize(const std::string& prompt) const {
  return tokenizer.encode(clean_prompt(prompt), kTextRows);
}

}  // namespace sparsp::wan
