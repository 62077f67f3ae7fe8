#include "models/wan/model.hpp"

#include <tuple>

#include "models/encoders/clip.hpp"
#include "models/encoders/t5.hpp"
#include "models/image_scaling.hpp"
#include "models/wan/experts.hpp"
#include "models/wan/single_files.hpp"
#include "models/wan/tokenizer_search.hpp"
#include "models/wan/transformer_weights.hpp"
#include "models/wan/vae_decoder.hpp"
#include "models/wan/vae_encoder.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/clean_prompt.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::wan {
namespace {

std::optional<int> layer_of_weight(std::string name) {
  const std::optional<int> layer = take_index(name, "blocks.");
  const bool reads_prompt =
      remove_prefix(name, "attn2.") && !name.starts_with("to_q.") && !name.starts_with("to_out.");
  return reads_prompt ? kBeforeSteps : layer;
}

class WanModel final : public VideoModel {
 public:
  explicit WanModel(Parts parts)
      : VideoModel(read_architecture(parts.index, parts.transformer.config, parts.vae.config),
                   parts.solver, parts.transformer.weights, parts.vae.weights),
        vae_config_(parts.vae.config),
        text_encoder_(parts.text_encoder),
        tokenizer_(std::move(parts.tokenizer)) {
    add_encoder("text_encoder", text_encoder_.info(), architecture.sizes.text_width,
                tokenizer_.vocabulary_size);
    if (parts.second_expert) experts.push_back(*parts.second_expert);
    unused_tensors.emplace_back("attn2.norm_added_q.");
    dropped_layers = {"k_img",      "v_img",        "img_emb",       "add_k_proj",
                      "add_v_proj", "norm_added_k", "image_embedder"};
    expert_boundary = parts.index.get("boundary_ratio", 0.0);
    if (parts.index.get("expand_timesteps", false)) info.image_use = ImageUse::optional;
    if (takes_image_channels()) info.image_use = ImageUse::required;
    if (parts.image_encoder) {
      image_encoder_.emplace(*parts.image_encoder, parts.image_processor);
      add_encoder("image_encoder", image_encoder_->info(), architecture.image_width);
    }
    if (info.image_use == ImageUse::none) return;
    WeightLoader checker(vae);
    std::ignore = EncoderWeights(checker, vae_config_);
    info.parts.push_back({"vae_encoder", vae.origin(), checker.parameters()});
  }

  [[nodiscard]] PromptTokens tokenize(const std::string& prompt) const override {
    auto [ids, dropped] = tokenizer_.encode(clean_prompt(prompt), kTextRows);
    return {.ids = std::move(ids), .limit = kTextRows, .dropped = dropped};
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const override {
    return text_encoder_.encode(device, type, prompts, progress);
  }

  [[nodiscard]] EncodedConditions encode_conditions(
      Device& device, DType type, std::span<const Condition> conditions, const Axes& grid,
      const std::function<void()>& check_cancelled) const override {
    require(conditions.size() == 1 && conditions[0].frame == 0, "{} takes only a first frame",
            architecture.family);
    const Image& image = *conditions[0].image;
    EncodedConditions encoded;
    if (image_encoder_) encoded.states = image_encoder_->encode(device, image, check_cancelled);
    const Axes stride = architecture.token_stride();
    const Image fitted =
        scale_image(image, grid[2] * stride[2], grid[1] * stride[1], ScalingFilter::lanczos);
    WeightLoader loader(vae, device, type, check_cancelled);
    const EncoderWeights weights(loader, vae_config_);
    VaeEncoder encoder(weights, device, fitted);
    const int channels = architecture.latents.channels;
    if (!takes_image_channels()) {
      Latents first({1, grid[1], grid[2]}, architecture.latents);
      first.set_frame(0, encoder.encode_next(), 0, channels);
      encoded.clean_frames.emplace(0, std::move(first));
      return encoded;
    }
    // Between the latents and the image's lies a mask, with a channel for each frame that is given.
    Latents& input = encoded.input.emplace(grid, LatentFormat{architecture.input_channels});
    input.set_frame(
        0, std::vector(std::size_t{1} * input.size()[1] * input.size()[2] * stride[0], 1.0F),
        channels, stride[0]);
    for (int frame = 0; frame < grid[0]; ++frame) {
      check_cancelled();
      input.set_frame(frame, encoder.encode_next(), channels + stride[0], channels);
    }
    return encoded;
  }

  [[nodiscard]] std::string original_name(const std::string& name) const override {
    return original_transformer_name(name);
  }

 private:
  [[nodiscard]] bool takes_image_channels() const {
    return architecture.input_channels > architecture.latents.channels;
  }

  VaeConfig vae_config_;
  T5Encoder text_encoder_;
  Tokenizer tokenizer_;
  std::optional<ClipImageEncoder> image_encoder_;
};

}  // namespace

Architecture read_architecture(const Config& index, const Config& transformer, const Config& vae) {
  const TransformerConfig config(transformer);
  const VaeConfig vae_config(vae);
  const int channels = config.latents.channels;
  require(vae_config.channels == channels,
          "the VAE in {} has {} latent channels, but the transformer in {} has {}", vae.origin(),
          vae_config.channels, transformer.origin(), channels);
  require(vae_config.patch == 1 || vae_config.is_residual,
          "the VAE in {} enlarges the picture as it decodes, which SparSP does not do",
          vae.origin());
  const bool takes_image =
      config.input_channels == 2 * channels + vae_config.stride()[0] && !vae_config.is_residual;
  require(takes_image || (config.input_channels == channels && config.image_width == 0),
          "{} describes a variant of Wan with {} input channels, which SparSP does not run",
          transformer.origin(), config.input_channels);
  const bool has_experts = index.has("boundary_ratio");
  const char* release =
      has_experts || (takes_image && config.image_width == 0) ? "Wan2.2 A14B" : "Wan2.1";
  Architecture result{
      .family = fmt::format("{} {}-to-video", release, takes_image ? "image" : "text"),
      .defaults = {.width = 832,
                   .height = 480,
                   .frames = 81,
                   .fps = 16,
                   .steps = has_experts || takes_image ? 40 : 50,
                   .guidance = 5},
      .sizes = config,
      .latents = config.latents,
      .input_channels = config.input_channels,
      .vae_stride = vae_config.stride(),
      .frame_multiple = vae_config.stride()[0],
      .longest_side = config.longest_side,
      .image_width = config.image_width,
      .load_transformer = loader_of<Weights>(config),
      .load_decoder =
          [vae_config](WeightLoader& loader) { return load_decoder(loader, vae_config); },
      .layer_of_weight = layer_of_weight};
  if (has_experts) {
    result.defaults.guidance = takes_image ? 3.5 : 4;
    result.defaults.guidance_2 = takes_image ? 3.5 : 3;
  }
  if (index.get("expand_timesteps", false)) {
    result.family = "Wan2.2 TI2V-5B";
    result.defaults = {
        .width = 1280, .height = 704, .frames = 121, .fps = 24, .steps = 50, .guidance = 5};
  }
  return result;
}

std::unique_ptr<VideoModel> assemble(Parts parts) {
  return std::make_unique<WanModel>(std::move(parts));
}

std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                        const ModelFiles& files) {
  const std::filesystem::path tokenizer =
      files.tokenizer.empty() ? folder / "tokenizer" : files.tokenizer;
  const Component text_encoder =
      open_component(folder / "text_encoder", files.text_encoder, find_t5);
  const bool are_mixed = !files.tokenizer.empty() || !files.text_encoder.empty();
  Parts parts{.index = Config(folder / "model_index.json"),
              .solver = SolverConfig(Config(folder / "scheduler" / "scheduler_config.json")),
              .transformer = open_component(folder / "transformer"),
              .vae = open_component(folder / "vae", files.vae, find_vae),
              .text_encoder = text_encoder,
              .tokenizer = are_mixed ? open_tokenizer_for(text_encoder, tokenizer).tokenizer
                                     : open_tokenizer(tokenizer)};
  if (parts.index.has("boundary_ratio") && files.second_expert != kNoSecondExpert) {
    parts.second_expert =
        open_component(folder / "transformer_2", files.second_expert, find_transformer).weights;
    if (!files.second_expert.empty()) require_pair(parts.transformer.weights, *parts.second_expert);
  }
  if (parts.transformer.config.has("image_dim")) {
    parts.image_encoder =
        open_component(folder / "image_encoder", files.image_encoder, find_clip_vision);
    parts.image_processor = Config(folder / "image_processor" / "preprocessor_config.json");
  }
  return assemble(std::move(parts));
}

}  // namespace sparsp::wan
