#include "models/h3/model.hpp"

#include "models/encoders/qwen.hpp"
#include "models/framing.hpp"
#include "models/h3/audio_decoder.hpp"
#include "models/h3/names.hpp"
#include "models/h3/transformer_weights.hpp"
#include "models/h3/vae.hpp"
#include "support/require.hpp"
#include "text/tokenizer_files.hpp"

namespace sparsp::h3 {
namespace {

/// The model has no limit. This one bounds the encoder's memory.
constexpr int kMostPromptTokens = 8192;

/// H3's own tokens follow Qwen's, and its tokenizer.json does not list them.
Tokenizer with_own_tokens(Tokenizer tokenizer) {
  constexpr int kQwenWords = 151643;
  int id = 151669;
  if (tokenizer.vocabulary_size < kQwenWords || tokenizer.vocabulary_size > id) return tokenizer;
  for (const char* token : {"<d>", "</d>", "<|cutoff|>", "<|lyrics_start|>", "<|lyrics_end|>",
                            "<|caption_start|>", "<|caption_end|>"})
    tokenizer.added_tokens.emplace_back(token, tokenizer.note_id(id++));
  return tokenizer;
}

class H3Model final : public VideoModel {
 public:
  explicit H3Model(const Parts& parts)
      : VideoModel(
            read_architecture(parts.preprocessing, parts.transformer.config, parts.vae.config),
            parts.solver, with_split_mlps(parts.transformer).weights,
            with_split_mlps(parts.vae).weights),
        vae_config_(parts.vae.config),
        encoder_(parts.text_encoder, parts.preprocessing, kEncoderLayers),
        audio_(parts.audio_vae),
        tokenizer_(with_own_tokens(parts.tokenizer)),
        picture_id_(id_of("<|image_pad|>")) {
    add_encoder("text_encoder", encoder_.info(), architecture.sizes.text_width,
                tokenizer_.vocabulary_size);
    require(audio_.channels == architecture.latents.audio_channels,
            "{} has {} channels, but the transformer's sound has {}", audio_.weights.origin(),
            audio_.channels, architecture.latents.audio_channels);
    info.parts.push_back({"vae_encoder", vae.origin(), check_encoder(vae, vae_config_)});
    info.parts.push_back({"audio_vae", audio_.weights.origin(), audio_.parameters});
    info.image_use = info.last_image_use = ImageUse::optional;
    info.sample_rate = audio_.sample_rate;
    allow_spare_tensors(*this);
    unused_vae_tensors.insert(unused_vae_tensors.end(), {"mask_token", "latents_"});
  }

  [[nodiscard]] PromptTokens tokenize(const std::string& prompt) const override {
    auto [ids, dropped] = tokenizer_.encode(prompt, kMostPromptTokens);
    const int count = count_of(ids);
    return {.ids = std::move(ids),
            .joint_tokens = count,
            .limit = kMostPromptTokens,
            .dropped = dropped};
  }

  void show_pictures(PromptTokens& prompt, const Conditions& conditions,
                     const Axes& grid) const override {
    std::vector<int> ids;
    for (const auto& picture : {conditions.first, conditions.last}) {
      if (!picture) continue;
      const Image& frame = prompt.pictures.emplace_back(
          Framing(grid, architecture.token_stride(), conditions.convention).frame(*picture));
      const auto [rows, columns] = encoder_.vision().tokens_of(frame);
      std::ranges::copy(
          tokenizer_
              .encode(fmt::format("<Picture {}>: ", prompt.pictures.size()), kMostPromptTokens)
              .ids,
          std::back_inserter(ids));
      prompt.shows_picture.resize(ids.size(), false);
      ids.push_back(id_of("<|vision_start|>"));
      ids.insert(ids.end(), std::size_t{1} * rows * columns, picture_id_);
      ids.push_back(id_of("<|vision_end|>"));
      prompt.shows_picture.resize(ids.size(), true);
    }
    prompt.ids.insert(prompt.ids.begin(), ids.begin(), ids.end());
    prompt.shows_picture.resize(prompt.ids.size(), false);
    prompt.joint_tokens = count_of(prompt.ids) + count_of(prompt.pictures) * grid[1] * grid[2];
  }

  [[nodiscard]] std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const override {
    return {{.states = encoder_.encode(device, type, prompts[0], picture_id_, progress),
             .shows_picture = prompts[0].shows_picture}};
  }

  [[nodiscard]] EncodedConditions encode_conditions(
      Device& device, DType type, const Conditions& conditions, const Axes& grid,
      const std::function<void()>& check_cancelled) const override {
    EncodedConditions encoded;
    for (const auto* picture : {&conditions.first, &conditions.last}) {
      if (!*picture) continue;
      WeightLoader loader(vae, device, type, check_cancelled);
      Latents frame({1, grid[1], grid[2]}, architecture.latents);
      encode_frame(
          loader, device, vae_config_,
          Framing(grid, architecture.token_stride(), conditions.convention).pixels(**picture),
          frame);
      encoded.keyframes.push_back({frame, picture == &conditions.last});
    }
    return encoded;
  }

  [[nodiscard]] std::vector<float> decode_audio(
      std::span<const float> side, const std::function<void()>& check_cancelled) const override {
    return audio_.decode(side, check_cancelled);
  }

  [[nodiscard]] std::vector<TensorAlias> aliases_of(const std::string& name) const override {
    return h3::aliases_of(name);
  }

  void check_lora(const WeightSet& file) const override { h3::check_lora(file); }

 private:
  [[nodiscard]] int id_of(const std::string& token) const {
    const std::optional<int> id = tokenizer_.added_id(token);
    if (!id) reject("the tokenizer has no {}; it must be Qwen's", token);
    return *id;
  }

  VaeConfig vae_config_;
  QwenEncoder encoder_;
  AudioDecoder audio_;
  Tokenizer tokenizer_;
  int picture_id_;
};

}  // namespace

Architecture read_architecture(const Config& /*index*/, const Config& transformer,
                               const Config& vae) {
  constexpr int kUsualPromptTokens = 512;
  const TransformerConfig config(transformer);
  const VaeConfig vae_config(vae);
  require(vae_config.channels == config.latents.channels,
          "{} has {} channels, but the transformer has {}", vae.origin(), vae_config.channels,
          config.latents.channels);
  return {.family = "MiniMax-H3",
          .defaults =
              {.width = 1344, .height = 768, .frames = 124, .fps = 24, .steps = 49, .guidance = 1},
          .sizes = config,
          .latents = config.latents,
          .input_channels = config.latents.channels,
          .vae_stride = {kFramesPerLatent, kPixelsPerLatent, kPixelsPerLatent},
          .frame_multiple = 17,
          .joint_text_tokens = kUsualPromptTokens,
          .embeds_guidance = true,
          .least_frames = 22,
          .least_latent_frames = 7,
          .short_side = 768,
          .takes_keyframes = true,
          .distilled = Request{.steps = 8, .sampler = Sampler::res_multistep},
          .load_transformer = loader_of<Weights>(config),
          .load_decoder =
              [vae_config](WeightLoader& loader) { return load_decoder(loader, vae_config); },
          .layer_of_weight = layer_of_weight};
}

void allow_spare_tensors(VideoModel& model) {
  // The second is the gate of FastH3's own sparse attention.
  model.unused_tensors = {"rope.inv_freq", ".to_gate_compress."};
}

std::unique_ptr<VideoModel> assemble(const Parts& parts) {
  return std::make_unique<H3Model>(parts);
}

std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                        const ModelFiles& files) {
  SolverConfig solver(Config(folder / "scheduler" / "scheduler_config.json"));
  solver.audio_shift =
      SolverConfig(Config(folder / "audio_scheduler" / "scheduler_config.json")).shift;
  return assemble(
      {.transformer = open_component(folder / "transformer"),
       .vae = open_component(folder / "vae", files.vae, find_vae),
       .audio_vae = open_component(folder / "audio_vae", files.audio_vae, find_audio_vae),
       .text_encoder = open_component(folder / "text_encoder", files.text_encoder, find_qwen),
       .tokenizer =
           open_tokenizer(files.tokenizer.empty() ? folder / "tokenizer" : files.tokenizer),
       .preprocessing = Config(folder / "processor" / "preprocessor_config.json"),
       .solver = solver});
}

}  // namespace sparsp::h3
