#pragma once

#include "attention/layer_work.hpp"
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
};

/// The tokens that one rank holds, in whole blocks: the video's first, and then any of text.
struct RankTokens {
  Axes grid{};
  int block_size = 0;
  /// [row]: an index into the grid; the grid's volume plus an index into the text; or -1 for a row
  /// that only fills its block.
  std::span<const int> tokens;
  bool first_frame_is_clean = false;   ///< It holds a start image, at timestep 0.
  std::int64_t piece_rows = kAllRows;  ///< As in LayerWork.

  [[nodiscard]] bool is_video(int token) const { return token >= 0 && token < volume_of(grid); }
  [[nodiscard]] std::int64_t first_text_row() const {
    return std::ranges::find_if(tokens, [&](int token) { return token >= volume_of(grid); }) -
           tokens.begin();
  }
};

/// The transformer on one rank's tokens. Everything but self-attention is local to a token.
class Transformer {
 public:
  Transformer() = default;
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;
  virtual ~Transformer() = default;

  /// `patches` and `velocity` are fp32, with a row for each token. `prompt` is an index.
  virtual void predict(const Matrix& patches, float timestep, int prompt,
                       const SelfAttention& attention, const Matrix& velocity) = 0;
};

/// On one card, for all of its ranks.
struct TransformerWeights {
  TransformerWeights(DType own_type, DType products) : type(own_type), gemm_type(products) {}
  virtual ~TransformerWeights() = default;

  /// Allocates all that the steps will need.
  [[nodiscard]] virtual std::unique_ptr<Transformer> start(
      Device& device, const RankTokens& tokens, std::span<const Conditioning> prompts) const = 0;

  DType type;
  DType gemm_type;                      ///< Of the blocks' linear layers.
  std::size_t scratch_bytes = 0;        ///< What each rank needs of Device::scratch().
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
  /// A streamed weight is there from the start of its layer's attend() until the next layer's has
  /// finished what was left of it.
  LayerOfWeight layer_of_weight;

  /// Pixels to one token, along time, height and width.
  [[nodiscard]] Axes token_stride() const {
    return {vae_stride[0], vae_stride[1] * latents.patch[1], vae_stride[2] * latents.patch[2]};
  }
};

}  // namespace sparsp
