#pragma once

#include <map>

#include "models/architecture.hpp"
#include "models/component.hpp"
#include "sampling/solver_config.hpp"
#include "sparsp/model.hpp"
#include "weights/tensor_alias.hpp"

namespace sparsp {

struct PromptTokens {
  std::vector<int> ids;
  std::vector<int> pooled_ids;  ///< For a second encoder.
  int joint_tokens = 0;         ///< Rows of text in self-attention.
  int limit = 0;                ///< The most tokens that the model reads...
  int dropped = 0;              ///< ...and those that did not fit.
  std::vector<float> weights;   ///< [token], or empty if all are 1.
  /// For an encoder that sees the keyframes.
  std::vector<Image> pictures;
  std::vector<bool> shows_picture;  ///< [token]

  bool operator==(const PromptTokens&) const = default;
};

/// What the video must show, or starts from. Each may be null.
struct Conditions {
  std::shared_ptr<const Image> first, last;
  std::shared_ptr<const SourceVideo> video;  ///< Its last frame repeats if it is too short.
  Convention convention = Convention::diffusers;

  [[nodiscard]] bool is_empty() const { return !first && !last && !video; }
};

/// What conditions add to a run.
struct EncodedConditions {
  std::optional<Latents> input;  ///< The transformer's whole input, but for the noisy latents.
  std::map<int, Latents> clean_frames;  ///< They replace those frames of the latents at every step.
  std::vector<float> states;
  std::optional<Latents> source;    ///< The source video's.
  std::vector<Keyframe> keyframes;  ///< Without their noise.
};

/// An encoder's layers that are done, and all of them.
using LayerProgress = std::function<void(int done, int total)>;

/// A model's files, checked against their configs and each other.
class VideoModel {
 public:
  VideoModel(const VideoModel&) = delete;
  VideoModel& operator=(const VideoModel&) = delete;
  virtual ~VideoModel() = default;

  [[nodiscard]] virtual PromptTokens tokenize(const std::string& prompt) const = 0;
  /// Throws InvalidArgument unless the family can.
  [[nodiscard]] virtual PromptTokens tokenize_as_comfyui(const std::string& prompt) const;
  /// For a model that takes keyframes: puts them before the prompt.
  virtual void show_pictures(PromptTokens& /*prompt*/, const Conditions& /*conditions*/,
                             const Axes& /*grid*/) const {}
  /// The encoders pass through the device a layer at a time, and nothing stays behind.
  [[nodiscard]] virtual std::vector<Conditioning> encode_text(
      Device& device, DType type, std::span<const PromptTokens> prompts,
      const LayerProgress& progress) const = 0;
  /// Only for a model that takes them. `check_cancelled` throws to stop.
  [[nodiscard]] virtual EncodedConditions encode_conditions(
      Device& device, DType type, const Conditions& conditions, const Axes& grid,
      const std::function<void()>& check_cancelled) const;

  /// For a model with sound: one side's samples, on the CPU.
  [[nodiscard]] virtual std::vector<float> decode_audio(
      std::span<const float> /*side*/, const std::function<void()>& /*check_cancelled*/) const {
    return {};
  }

  /// Throws InvalidArgument for an adapter that would fit, and mean something else.
  virtual void check_lora(const WeightSet& /*file*/) const {}
  /// What the family's original release calls one of the transformer's tensors.
  [[nodiscard]] virtual std::string original_name(const std::string& name) const { return name; }
  /// The other names under which adapters change that tensor, alone or as the first of several.
  [[nodiscard]] virtual std::vector<TensorAlias> aliases_of(const std::string& name) const {
    return {{original_name(name), {name}}};
  }

  /// Checks the experts and the decoder, and completes `info`. Call it once, when all is set.
  void finish(const std::vector<Lora>& loras);

  Architecture architecture;
  SolverConfig solver;
  std::vector<WeightSet> experts;  ///< One transformer, or those for high and for low noise.
  double expert_boundary = 0;      ///< Below this share of the noise, the second takes over.
  WeightSet vae;
  ModelInfo info;
  /// Parts of the names of tensors that the transformer's files may hold to no purpose.
  std::vector<std::string_view> unused_tensors;
  std::vector<std::string_view> unused_vae_tensors{"encoder.", "quant_conv."};
  /// Parts of the names of layers that the family's other models have. An adapter's keys for them
  /// are left out where this model has none.
  std::vector<std::string_view> dropped_layers;

 protected:
  VideoModel(Architecture sizes, const SolverConfig& sampling, WeightSet transformer,
             WeightSet vae_weights)
      : architecture(std::move(sizes)),
        solver(sampling),
        experts{std::move(transformer)},
        vae(std::move(vae_weights)) {}

  /// Lists the encoder among the parts, and checks that it fits.
  void add_encoder(const std::string& name, const EncoderInfo& encoder, int wanted_width,
                   int tokenizer_size = 0);
  void check_experts();
  void add_lora(const WeightSet& file, const Lora& lora);
};

}  // namespace sparsp
