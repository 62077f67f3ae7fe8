#include "models/hunyuan/model.hpp"

#include "models/encoders/clip.hpp"
#include "models/encoders/llama.hpp"
#include "models/hunyuan/original_names.hpp"
#include "models/hunyuan/transformer_weights.hpp"
#include "models/hunyuan/vae_decoder.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::hunyuan {
namespace {

constexpr int kMostTextTokens = 256;
constexpr int kSkippedLayers = 2;

// The model was trained on prompts inside exactly this text, whose first tokens are then dropped.
constexpr int kTemplateTokens = 95;
constexpr const char* kBeforePrompt =
    "<|start_header_id|>system<|end_header_id|>\n\nDescribe the video by detailing the following "
    "aspects: 1. The main content and theme of the video.2. The color, shape, size, texture, "
    "quantity, text, and spatial relationships of the objects.3. Actions, events, behaviors "
    "temporal relationships, physical movement changes of the objects.4. background environment, "
    "light, style and atmosphere.5. camera angles, movements, and transitions used in the "
    "video:<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n";
constexpr const char* kAfterPrompt = "<|eot_id|>";

std::optional<int> layer_of_weight(int dual_layers, std::string name) {
  const bool is_single = remove_prefix(name, "single_");
  const std::optional<int> index = take_index(name, "transformer_blocks.");
  if (!index) return std::nullopt;
  const int layer =
      *index + (is_single ? dual_layers : 0) - (name.starts_with("norm") ? kModulationLead : 0);
  return layer >= 0 ? std::optional(layer) : std::nullopt;
}

class HunyuanModel final : public VideoModel {
 public:
  HunyuanModel(const std::filesystem::path& folder, const ModelFiles& files,
               const Component& transformer, const Component& decoder)
      : VideoModel(read_architecture(Config(folder / "model_index.json"), transformer.config,
                                     decoder.config),
                   SolverConfig(Config(folder / "scheduler" / "scheduler_config.json")),
                   transformer.weights, decoder.weights),
        llama_(open_component(folder / "text_encoder", files.text_encoder), kSkippedLayers),
        clip_(open_component(folder / "text_encoder_2")),
        llama_tokenizer_(
            open_tokenizer(files.tokenizer.empty() ? folder / "tokenizer" : files.tokenizer)),
        clip_tokenizer_(open_tokenizer(folder / "tokenizer_2")) {
    solver.has_even_sigmas = true;
    add_encoder("text_encoder", llama_.info(), architecture.sizes.text_width,
                llama_tokenizer_.vocabulary_size);
    add_encoder("text_encoder_2", clip_.info(), architecture.pooled_width,
                clip_tokenizer_.vocabulary_size);
  }

  [[nodiscard]] PromptTokens tokenize(const std::string& prompt) const override {
    auto [ids, dropped] = llama_tokenizer_.encode(kBeforePrompt + prompt + kAfterPrompt,
                                                  kTemplateTokens + kMostTextTokens);
    const int kept = count_of(ids) - kTemplateTokens;
    require(kept > 0,
            "the tokenizer makes too few tokens of HunyuanVideo's template; it must be Llama 3's");
    return {std::move(ids), clip_tokenizer_.encode(prompt, clip_.most_tokens()).ids, kept,
            kMostTextTokens, dropped};
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const override {
    std::vector<float> states = llama_.encode(device, type, prompts[0].ids, progress);
    states.erase(states.begin(),
                 states.begin() + std::int64_t{kTemplateTokens} * architecture.sizes.text_width);
    return {{std::move(states), clip_.pool(device, prompts[0].pooled_ids)}};
  }

  [[nodiscard]] std::vector<TensorAlias> aliases_of(const std::string& name) const override {
    return original_names(name);
  }

 private:
  LlamaEncoder llama_;
  ClipTextEncoder clip_;
  Tokenizer llama_tokenizer_, clip_tokenizer_;
};

}  // namespace

Architecture read_architecture(const Config& /*index*/, const Config& transformer,
                               const Config& vae) {
  const TransformerConfig config(transformer);
  const GroupedVaeConfig vae_config(vae, GroupedVaeConfig::Kind::hunyuan);
  vae_config.require_channels(config.latents.channels, vae.origin());
  return {.family = "HunyuanVideo",
          .defaults =
              {.width = 1280, .height = 720, .frames = 129, .fps = 24, .steps = 50, .guidance = 6},
          .sizes = config,
          .latents = config.latents,
          .input_channels = config.latents.channels,
          .joint_text_tokens = kMostTextTokens,
          .pooled_width = config.pooled_width,
          .embeds_guidance = true,
          .load_transformer =
              [config](WeightLoader& loader, DType gemm_type, int layers) {
                TransformerConfig some = config;
                some.layers = layers;
                some.dual_layers = ceil_div(config.dual_layers * layers, config.layers);
                return std::make_unique<Weights>(loader, some, gemm_type);
              },
          .load_decoder =
              [vae_config](WeightLoader& loader) { return load_decoder(loader, vae_config); },
          .layer_of_weight = std::bind_front(layer_of_weight, config.dual_layers)};
}

std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                        const ModelFiles& files) {
  return std::make_unique<HunyuanModel>(folder, files, open_component(folder / "transformer"),
                                        open_component(folder / "vae", files.vae));
}

}  // namespace sparsp::hunyuan
