#pragma once

#include "device/arithmetic.hpp"
#include "models/sequence.hpp"
#include "sampling/latents.hpp"
#include "sparsp/request.hpp"
#include "weights/weight_loader.hpp"

// What the pipeline knows of a model's transformer and decoder, whatever its family.

namespace sparsp {

/// A picture that the video must show, as tokens beside the video's.
struct Keyframe {
  static constexpr float kSignal = 0.999F;  ///< The rest is noise.

  Latents latents;
  bool is_last = false;

  bool operator==(const Keyframe&) const = default;
};

/// What one pass of a step is told.
struct Conditioning {
  std::vector<float> states;        ///< [token][text width]
  std::vector<float> pooled;        ///< One vector for the whole prompt, if the model takes it.
  std::vector<float> image_states;  ///< [token][image width], if the model takes them.
  double guidance = 1;              ///< For a model that embeds it.
  /// With the rows of zeros behind `states`, unless they are the usual number.
  int padded_tokens = 0;
  std::vector<bool> shows_picture;  ///< [token], or empty if none does.
  std::vector<Keyframe> keyframes;  ///< Their tokens follow the text's, in its stream.

  bool operator==(const Conditioning&) const = default;
};

/// The transformer on one rank's tokens. Everything but self-attention is local to a token.
class Transformer {
 public:
  Transformer() = default;
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;
  virtual ~Transformer() = default;

  // A pass calls these in turn. Each only queues its work.

  /// `patches` are fp32, with a row for each token. `prompt` is an index into the conditionings.
  virtual void embed(const Matrix& patches, std::span<const float> timesteps, int prompt) = 0;
  /// The work around this layer's self-attention, for the pass to interleave with its transfers.
  [[nodiscard]] virtual LayerWork block(int layer) = 0;
  /// Once the last block is finished. `prediction` is fp32, with a row for each token.
  virtual void head(const Matrix& prediction) = 0;
};

/// On one card, for all of its ranks.
struct TransformerWeights {
  TransformerWeights(DType own_type, DType products) : type(own_type), gemm_type(products) {}
  virtual ~TransformerWeights() = default;

  /// Allocates all that the steps will need.
  [[nodiscard]] virtual std::unique_ptr<Transformer> start(
      const Context& context, const RankTokens& tokens,
      std::span<const Conditioning> prompts) const = 0;
  /// Makes room for the next expert. No pass may use the layer again.
  virtual void free_layer(int /*layer*/) {}

  DType type;
  DType gemm_type;                ///< Of the blocks' linear layers.
  std::size_t scratch_bytes = 0;  ///< What each rank needs in its WeightWorkspace.
  double streamed_share = 0;
  std::vector<StreamedLayer> streamed;  ///< [layer], or empty if no layer streams anything.
};

/// Rows of pixels, from `first` up to `end`. Both are even.
struct Band {
  int first = 0;
  int end = 0;
};

/// Decodes one video, a run of frames at a time.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// The band of the next frames, with RGB in -1..1 as the first three columns. They last until the
  /// next call. Empty after the last frame.
  [[nodiscard]] virtual std::vector<Matrix> decode_next() = 0;
};

struct DecoderWeights {
  virtual ~DecoderWeights() = default;

  /// `latents` are as the sampler leaves them, and must outlast the decoder.
  [[nodiscard]] virtual std::unique_ptr<Decoder> start(Device& device, const Latents& latents,
                                                       Band band) const = 0;

  int pixels_per_latent = 8;  ///< Along a side.
  int longest_run = 4;
  bool takes_bands = false;  ///< Otherwise the band must be the whole picture.
};

struct TransformerSizes {
  int heads = 1;
  int head_size = 128;
  int layers = 1;
  int mlp_width = 1;
  int text_width = 4096;
  int own_token_width = 0;  ///< Unless it is that of all heads.
  /// A layer's, for predicting its time.
  int attention_matrices = 6;
  int mlp_matrices = 2;

  [[nodiscard]] std::int64_t token_width() const {
    return own_token_width > 0 ? own_token_width : width();
  }
  [[nodiscard]] std::int64_t width() const { return std::int64_t{heads} * head_size; }
  /// Throws InvalidArgument for sizes that the kernels do not take.
  void check(const std::string& origin) const;
  /// What a precision means for this model on a GPU. Throws InvalidArgument if it cannot run so.
  [[nodiscard]] Arithmetic on_gpu(Precision precision) const;
  [[nodiscard]] bool runs_in_int8(Precision precision, const Device& device) const;
};

/// Architecture::load_transformer, for a family whose layers are all alike.
template <typename Weights, typename Config>
[[nodiscard]] auto loader_of(const Config& config) {
  return [config](WeightLoader& loader, DType gemm_type, int layers) {
    Config some = config;
    some.layers = layers;
    return std::make_unique<Weights>(loader, some, gemm_type);
  };
}

/// What a model's configs say, without its weights.
struct Architecture {
  static constexpr int kAudioStepsASecond = 40;

  std::string family;
  Request defaults;
  TransformerSizes sizes;
  LatentFormat latents;
  int input_channels = 16;     ///< The latents', and then those of a start image.
  Axes vae_stride{4, 8, 8};    ///< Pixels to a latent cell. In time, the most.
  int frame_multiple = 4;      ///< What a video may have beyond its least frames.
  int longest_side = 1 << 20;  ///< In tokens.
  int joint_text_tokens = 0;   ///< The most that take part in self-attention, or a usual number.
  int pooled_width = 0;
  int image_width = 0;
  bool embeds_guidance = false;  ///< It then takes one pass a step, and no negative prompt.
  bool predicts_flow = true;     ///< Otherwise it is sampled with DDIM.
  int least_frames = 1;
  int least_latent_frames = 1;
  int short_side = 1 << 20;  ///< A size that follows a picture keeps its shorter side within this.
  bool takes_keyframes = false;
  std::optional<Request> distilled;  ///< The steps and the sampler of its own turbo LoRAs.

  /// The blocks' linear layers get the given type. Fewer layers than it has serve for timing.
  std::function<std::unique_ptr<TransformerWeights>(WeightLoader&, DType gemm_type, int layers)>
      load_transformer;
  std::function<std::unique_ptr<DecoderWeights>(WeightLoader&)> load_decoder;
  /// A streamed weight is there from its layer's block() until that block is finished.
  LayerOfWeight layer_of_weight;

  [[nodiscard]] int latent_frames_of(int frames) const;
  [[nodiscard]] int frames_of(int latent_frames) const;
  /// Of each side of the sound. 0 for a silent model.
  [[nodiscard]] int audio_steps(const Axes& grid) const;
  [[nodiscard]] Latents empty_latents(const Axes& grid) const {
    return {grid, latents, audio_steps(grid)};
  }

  /// The video, and behind it any sound and text. `clean_frames` are at the pass's second timestep.
  [[nodiscard]] Sequence sequence_for(const Axes& grid, int text_tokens,
                                      const std::vector<int>& clean_frames = {}) const;

  /// Pixels to one token, along time, height and width.
  [[nodiscard]] Axes token_stride() const {
    return {vae_stride[0], vae_stride[1] * latents.patch[1], vae_stride[2] * latents.patch[2]};
  }
};

}  // namespace sparsp
