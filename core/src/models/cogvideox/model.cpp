#include "models/cogvideox/model.hpp"

#include "models/cogvideox/transformer_weights.hpp"
#include "models/cogvideox/vae_decoder.hpp"
#include "models/encoders/t5.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::cogvideox {
namespace {

/// The modulations are small, and are all made at the start of a pass.
std::optional<int> layer_of_weight(std::string name) {
  const std::optional<int> layer = take_index(name, "transformer_blocks.");
  return name.starts_with("norm") ? std::nullopt : layer;
}

class CogModel final : public VideoModel {
 public:
  CogModel(const std::filesystem::path& folder, const ModelFiles& files,
           const Component& transformer, const Component& decoder)
      : VideoModel(read_architecture(Config(folder / "model_index.json"), transformer.config,
                                     decoder.config),
                   SolverConfig(Config(folder / "scheduler" / "scheduler_config.json")),
                   transformer.weights, decoder.weights),
        text_encoder_(open_component(folder / "text_encoder", files.text_encoder, find_t5)),
        tokenizer_(
            open_tokenizer(files.tokenizer.empty() ? folder / "tokenizer" : files.tokenizer)) {
    add_encoder("text_encoder", text_encoder_.info(), architecture.sizes.text_width,
                tokenizer_.vocabulary_size);
  }

  // Nothing masks the padding, whose id is 0, so it is part of the prompt.
  [[nodiscard]] PromptTokens tokenize(const std::string& prompt) const override {
    const int length = architecture.joint_text_tokens;
    auto [ids, dropped] = tokenizer_.encode(prompt, length);
    ids.resize(length);
    return {std::move(ids), {}, length, length, dropped};
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const override {
    return text_encoder_.encode(device, type, prompts, progress);
  }

 private:
  T5Encoder text_encoder_;
  Tokenizer tokenizer_;
};

}  // namespace

Architecture read_architecture(const Config& /*index*/, const Config& transformer,
                               const Config& vae) {
  const TransformerConfig config(transformer);
  const GroupedVaeConfig vae_config(vae, GroupedVaeConfig::Kind::cogvideox);
  vae_config.require_channels(config.latents.channels, vae.origin());
  return {
      .family = config.rotates ? "CogVideoX 5b" : "CogVideoX 2b",
      .defaults = {.width = 720, .height = 480, .frames = 49, .fps = 8, .steps = 50, .guidance = 6},
      .sizes = config,
      .latents = config.latents,
      .input_channels = config.latents.channels,
      // An even number of latent frames would decode to three frames too many.
      .frame_multiple = 8,
      .joint_text_tokens = config.text_tokens,
      .predicts_flow = false,
      .load_transformer = loader_of<Weights>(config),
      .load_decoder =
          [vae_config](WeightLoader& loader) { return load_decoder(loader, vae_config); },
      .layer_of_weight = layer_of_weight};
}

std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                        const ModelFiles& files) {
  return std::make_unique<CogModel>(folder, files, open_component(folder / "transformer"),
                                    open_component(folder / "vae", files.vae));
}

}  // namespace sparsp::cogvideox
