#include "attention/cross_attention.hpp"
#include "models/layers/positions.hpp"
#include "models/wan/transformer_weights.hpp"
#include "support/require.hpp"

namespace sparsp::wan {
namespace {

using kernels::Operation;

/// The cross-attention's norm never changes, but lies among the modulation to be used like it.
constexpr int kCrossShift = kModulations;

class WanTransformer final : public Transformer {
 public:
  WanTransformer(const Weights& weights, const Context& context, const RankTokens& tokens,
                 std::span<const Conditioning> prompts)
      : weights_(weights),
        config_(weights.config),
        context_(context),
        device_(context.device),
        block_size_(tokens.block_size),

        state_(context, tokens, config_.width(),
               {.type = weights.type,
                .gemm_type = weights.gemm_type,
                .hidden_width = std::max(config_.mlp_width, 4 * config_.input_channels),
                .modulations = config_.layers + 1,
                .modulation_rows = kModulations + 2,
                .epsilon = config_.epsilon}),
        work_(device_.tensor(DType::f32, 1, config_.frequencies + kModulations * config_.width())),
        time_(device_.tensor(DType::f32, 1, config_.width())),
        time_activated_(device_.tensor(weights.type, 1, config_.width())) {
    // Rows and columns each get a third of the pairs, and time the rest.
    const int spatial = config_.head_size / 6;
    rotation_ = rotation_table(
        device_, tokens, {{{config_.head_size / 2 - 2 * spatial}, {spatial}, {spatial}}}, 10000);
    for (int layer = 0; layer < config_.layers; ++layer)
      state_.set_plain_norm(layer, kCrossShift, weights.blocks[layer].cross_norm);
    for (const Conditioning& prompt : prompts) texts_.push_back(prepare_text(prompt));
    if (weights.image) image_.emplace(prepare_image(*weights.image, prompts[0].image_states));
  }

  void embed(const Matrix& patches, std::span<const float> timesteps, int prompt) override {
    prompt_ = prompt;
    for (int set = 0; set < count_of(timesteps); ++set) embed_time(timesteps[set], set);
    state_.add_one({kScale, kMlpScale});
    state_.embed(weights_.patch_in, patches);
    state_.add_and_normalize(state_.all(), {}, nullptr, state_.vector(0, kShift));
  }

  // Attention has taken all of its input before it writes its output.
  LayerWork block(int layer) override {
    const AttentionWeights& self = weights_.blocks[layer].self;
    return {.queries =
                [&](Rows rows) { return project(self.query, self.query_norm, 0, rows, rotation_); },
            .keys = [&](Rows rows) { return project(self.key, self.key_norm, 1, rows, rotation_); },
            .values = std::bind_front(&TokenState::project_values, &state_, std::cref(self.value)),
            .finish = [this, layer](Rows rows) { finish_layer(layer, texts_[prompt_], rows); },
            .input = state_.input(),
            .output = state_.attended(),
            .state = state_.residual()};
  }

  void head(const Matrix& prediction) override {
    weights_.patch_out.apply(context_, state_.attended(), prediction);
  }

 private:
  [[nodiscard]] CrossAttention cross_attention(int keys, int last_key_copies) const {
    return {device_,        {nullptr, weights_.type, block_size_, config_.head_size},
            config_.heads,  static_cast<int>(state_.all().count / block_size_),
            config_.layers, keys,
            last_key_copies};
  }

  [[nodiscard]] Tensor padded_for(const CrossAttention& attention, std::vector<float> states,
                                  int width) const {
    states.resize(static_cast<std::size_t>(attention.padded_keys()) * width);
    return device_.upload(states, width, weights_.type);
  }

  /// `of_layer` gives weights with a key, a value and the key's norm.
  void set_keys(CrossAttention& attention, const Matrix& embedded, const auto& of_layer) const {
    const Tensor keys = device_.tensor(weights_.type, embedded.rows, embedded.columns);
    const Tensor values = device_.tensor(weights_.type, embedded.rows, embedded.columns);
    for (int layer = 0; layer < config_.layers; ++layer) {
      const auto& own = of_layer(weights_.blocks[layer]);
      attention.set_keys(
          layer,
          {own.key.apply(context_, embedded, keys), {own.key_norm.floats(), config_.epsilon}},
          {own.value.apply(context_, embedded, values)});
    }
    device_.synchronize();  // before the temporaries go
  }

  [[nodiscard]] CrossAttention prepare_text(const Conditioning& prompt) const {
    const std::vector<float>& states = prompt.states;
    const int rows = prompt.padded_tokens > 0 ? prompt.padded_tokens : kTextRows;
    // The rows past the prompt are all alike, so one of them can stand for the rest.
    const int tokens = count_of(states) / config_.text_width;
    CrossAttention attention =
        cross_attention(tokens < rows ? tokens + 1 : tokens, std::max(rows - tokens, 1));
    const Tensor input = padded_for(attention, states, config_.text_width);
    const Tensor hidden = device_.tensor(weights_.type, input.rows, config_.width());
    const Tensor text = device_.tensor(weights_.type, input.rows, config_.width());
    weights_.text_out.apply(context_, weights_.text_in.apply(context_, input, hidden, true), text);
    set_keys(attention, text, std::mem_fn(&BlockWeights::cross));
    return attention;
  }

  [[nodiscard]] CrossAttention prepare_image(const ImageEmbedder& embedder,
                                             const std::vector<float>& states) const {
    constexpr float kEpsilon = 1e-5F;
    CrossAttention attention = cross_attention(count_of(states) / config_.image_width, 1);
    const Tensor input = padded_for(attention, states, config_.image_width);
    const Tensor hidden = device_.tensor(weights_.type, input.rows, input.columns);
    const Tensor image = device_.tensor(weights_.type, input.rows, config_.width());
    if (config_.image_positions > 0) {
      require(count_of(states) == config_.image_positions * config_.image_width,
              "the image encoder gives {} tokens for two images, but the transformer takes {}",
              count_of(states) / config_.image_width, config_.image_positions);
      const Matrix given = input.row_range(0, config_.image_positions);
      device_.kernels().elementwise(
          {Operation::add, given, embedder.positions.reshaped(given.rows, given.columns), given});
    }
    embedder.in.apply(context_, embedder.first_norm.apply(device_, input, input, kEpsilon), hidden);
    device_.kernels().elementwise({Operation::exact_gelu, hidden, {}, hidden});
    embedder.last_norm.apply(device_, embedder.out.apply(context_, hidden, image), image, kEpsilon);
    set_keys(attention, image,
             [](const BlockWeights& own) -> const ImageKeys& { return *own.image; });
    return attention;
  }

  void embed_time(float timestep, int set) {
    kernels::Kernels& ops = device_.kernels();
    weights_.time.apply(context_, sinusoidal_embedding(timestep, config_.frequencies), work_,
                        time_);
    ops.elementwise({Operation::silu, time_, {}, time_activated_});
    const Matrix projected = weights_.time_projection.apply(
        context_, time_activated_, work_.reshaped(1, kModulations * config_.width()));
    for (int layer = 0; layer < config_.layers; ++layer)
      ops.elementwise({Operation::add, weights_.blocks[layer].modulation, projected,
                       state_.modulation(layer, set).reshaped(1, projected.columns)});
    // The last norm takes the embedding itself, not its projection.
    ops.elementwise({Operation::add, weights_.final_modulation.reshaped(2, config_.width()), time_,
                     state_.modulation(config_.layers, set).row_range(0, 2)});
  }

  [[nodiscard]] HeadRows project(const Linear& linear, const Tensor& norm, int index, Rows rows,
                                 const Matrix& rotation = {}) const {
    return {linear.apply(context_, state_.normed(rows), state_.third(index, rows)),
            {norm.floats(), config_.epsilon},
            rotation ? rows.of(rotation) : Matrix()};
  }

  void finish_layer(int layer, CrossAttention& text, Rows rows) {
    const BlockWeights& own = weights_.blocks[layer];
    state_.add_and_normalize(rows, state_.project_out(own.self.out, rows),
                             state_.vector(layer, kGate), state_.vector(layer, kCrossShift));

    const HeadRows queries = project(own.cross.query, own.cross.query_norm, 0, rows);
    const Matrix attended = rows.of(state_.attended());
    text.attend(layer, queries, state_.third(1, rows), attended);
    if (image_) {
      image_->attend(layer, queries, state_.third(1, rows), state_.third(2, rows));
      device_.kernels().elementwise({Operation::add, attended, state_.third(2, rows), attended});
    }
    state_.add_and_normalize(rows, state_.project_out(own.cross.out, rows), nullptr,
                             state_.vector(layer, kMlpShift));
    state_.add_and_normalize(rows, state_.apply(own.mlp, rows), state_.vector(layer, kMlpGate),
                             state_.vector(layer + 1, kShift), layer + 1 == config_.layers);
  }

  const Weights& weights_;
  const TransformerConfig& config_;
  Context context_;
  Device& device_;
  int block_size_;
  int prompt_ = 0;
  TokenState state_;
  Tensor rotation_, work_, time_, time_activated_;
  std::vector<CrossAttention> texts_;
  std::optional<CrossAttention> image_;
};

}  // namespace

std::unique_ptr<Transformer> Weights::start(const Context& context, const RankTokens& tokens,
                                            std::span<const Conditioning> prompts) const {
  return std::make_unique<WanTransformer>(*this, context, tokens, prompts);
}

}  // namespace sparsp::wan
