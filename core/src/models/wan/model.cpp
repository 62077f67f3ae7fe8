#include "models/wan/model.hpp"

#include <tuple>

#include "models/encoders/clip.hpp"
#include "models/encoders/t5.hpp"
#include "models/framing.hpp"
#include "models/wan/experts.hpp"
#include "models/wan/single_files.hpp"
#include "models/wan/tokenizer_search.hpp"
#include "models/wan/transformer_weights.hpp"
#include "models/wan/vae_decoder.hpp"
#include "models/wan/vae_encoder.hpp"
#include "models/wan/weighted_prompts.hpp"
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
    allow_spare_tensors(*this);
    expert_boundary = parts.index.get("boundary_ratio", 0.0);
    if (parts.index.get("expand_timesteps", false)) info.image_use = ImageUse::optional;
    if (takes_image_channels()) info.image_use = ImageUse::required;
    if (parts.image_encoder) {
      image_encoder_.emplace(*parts.image_encoder, parts.image_processor);
      add_encoder("image_encoder", image_encoder_->info(), architecture.image_width);
    }
    if (takes_image_channels() && !image_encoder_) info.last_image_use = ImageUse::optional;
    if (image_encoder_ && parts.transformer.config.has("pos_embed_seq_len"))
      info.last_image_use = ImageUse::required;
    if (info.image_use == ImageUse::none) return;
    WeightLoader checker(vae);
    std::ignore = EncoderWeights(checker, vae_config_);
    info.parts.push_back({"vae_encoder", vae.origin(), checker.parameters()});
  }

  [[nodiscard]] PromptTokens tokenize(const std::string& prompt) const override {
    auto [ids, dropped] = tokenizer_.encode(clean_prompt(prompt), kTextRows);
    return {.ids = std::move(ids), .limit = kTextRows, .dropped = dropped};
  }

  [[nodiscard]] PromptTokens tokenize_as_comfyui(const std::string& prompt) const override {
    return tokenize_weighted(tokenizer_, prompt);
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const override {
    if (std::ranges::all_of(prompts, [](const PromptTokens& one) { return one.weights.empty(); }))
      return text_encoder_.encode(device, type, prompts, progress);
    std::vector<PromptTokens> with_empty(prompts.begin(), prompts.end());
    with_empty.push_back({tokenizer_.closing_ids});
    std::vector<Conditioning> encoded = text_encoder_.encode(device, type, with_empty, progress);
    for (std::size_t i = 0; i < prompts.size(); ++i)
      apply_weights(prompts[i].weights, encoded.back(), encoded[i]);
    encoded.pop_back();
    return encoded;
  }

  [[nodiscard]] EncodedConditions encode_conditions(
      Device& device, DType type, const Conditions& conditions, const Axes& grid,
      const std::function<void()>& check_cancelled) const override {
    EncodedConditions encoded;
    for (const auto& image : {conditions.first, conditions.last}) {
      if (image && image_encoder_)
        std::ranges::copy(image_encoder_->encode(device, *image, check_cancelled),
                          std::back_inserter(encoded.states));
    }
    const Axes stride = architecture.token_stride();
    const Framing framing(grid, stride, conditions.convention);
    WeightLoader loader(vae, device, type, check_cancelled);
    const EncoderWeights weights(loader, vae_config_);
    const int channels = architecture.latents.channels;
    // `picture_at` gives null for a grey frame.
    const auto encode_into = [&](Latents& latents, int first_channel,
                                 const std::function<const Image*(int)>& picture_at) {
      VaeEncoder encoder(weights, device, grid[2] * stride[2], grid[1] * stride[1], [&](int frame) {
        const Image* picture = picture_at(frame);
        return picture != nullptr ? framing.pixels(*picture) : std::vector<float>();
      });
      for (int frame = 0; frame < latents.grid()[0]; ++frame) {
        check_cancelled();
        latents.set_frame(frame, encoder.encode_next(), first_channel, channels);
      }
    };
    if (const auto& video = conditions.video) {
      encode_into(encoded.source.emplace(grid, architecture.latents), 0, [&](int frame) {
        return &video->frames[std::min(frame, count_of(video->frames) - 1)];
      });
    }
    const auto given_at = [&](int frame) {
      return frame == 0                           ? conditions.first.get()
             : frame == (grid[0] - 1) * stride[0] ? conditions.last.get()
                                                  : nullptr;
    };
    if (takes_image_channels()) {
      Latents& input = encoded.input.emplace(grid, LatentFormat{architecture.input_channels});
      mark_given_frames(conditions, input);
      encode_into(input, channels + stride[0], given_at);
    } else if (conditions.first) {
      Latents first({1, grid[1], grid[2]}, architecture.latents);
      encode_into(first, 0, given_at);
      encoded.clean_frames.emplace(0, std::move(first));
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

  /// Between the latents and the pictures' lies a mask, with a channel for each frame of a run.
  void mark_given_frames(const Conditions& conditions, Latents& input) const {
    const int run = architecture.vae_stride[0];
    const int channels = architecture.latents.channels;
    const std::vector ones(std::size_t{1} * input.size()[1] * input.size()[2] * run, 1.0F);
    input.set_frame(0, ones, channels, run);
    if (conditions.last) input.set_frame(input.size()[0] - 1, ones, channels + run - 1, 1);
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
      .family = fmt::format("{} {}-to-video", release,
                            config.image_positions > 0 ? "first-and-last-frame"
                            : takes_image              ? "image"
                                                       : "text"),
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

void allow_spare_tensors(VideoModel& model) {
  model.unused_tensors.emplace_back("attn2.norm_added_q.");
  model.dropped_layers = {"k_img",      "v_img",        "img_emb",       "add_k_proj",
                          "add_v_proj", "norm_added_k", "image_embedder"};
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
