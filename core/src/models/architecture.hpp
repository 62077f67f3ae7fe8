#pragma once

#include "device/arithmetic.hpp"
#include "models/sequence.hpp"
#include "sampling/latents.hpp"
#include "sparsp/request.hpp"
#include "weights/weight_loader.hpp"

// What the pipeline knows of a model's transformer and decoder, whatever its family.

namespace sparsp {

/// What one pass of a step is told.
struct Conditioning {
  std::vector<float> states;        ///< [token][text width]
  std::vector<float> pooled;        ///< One vector for the whole prompt, if the model takes it.
  std::vector<float> image_states;  ///< [token][image width], if the model takes them.
  double guidance = 1;              ///< For a model that embeds it.
  int padded_tokens =
      0;  ///< With the rows of zeros behind `states`, unless they are the usual number.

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
  std::string family;
  Request defaults;
  TransformerSizes sizes;
  LatentFormat latents;
  int input_channels = 16;     ///< The latents', and then those of a start image.
  Axes vae_stride{4, 8, 8};    ///< Pixels to a latent cell. The first latent frame gives one frame.
  int frame_multiple = 4;      ///< A video has one frame more than a multiple of this.
  int longest_side = 1 << 20;  ///< In tokens.
  int joint_text_tokens = 0;   ///< The most that take part in self-attention.
  int pooled_width = 0;
  int image_width = 0;
  bool embeds_guidance = false;  ///< It then takes one pass a step, and no negative prompt.
  bool predicts_flow = true;     ///< Otherwise it is sampled with DDIM.

  /// The blocks' linear layers get the given type. Fewer layers than it has serve for timing.
  std::function<std::unique_ptr<TransformerWeights>(WeightLoader&, DType gemm_type, int layers)>
      load_transformer;
  std::function<std::unique_ptr<DecoderWeights>(WeightLoader&)> load_decoder;
  /// A streamed weight is there from its layer's block() until that block is finished.
  LayerOfWeight layer_of_weight;

  /// The video, and behind it any text. `clean_frames` are at the pass's second timestep.
  [[nodiscard]] Sequence sequence_for(const Axes& grid, int text_tokens,
                                      const std::vector<int>& clean_frames = {}) const;

  /// Pixels to one token, along time, height and width.
  [[nodiscard]] Axes token_stride() const {
    return {vae_stride[0], vae_stride[1] * latents.patch[1], vae_stride[2] * latents.patch[2]};
  }
};

}  // namespace sparsp
