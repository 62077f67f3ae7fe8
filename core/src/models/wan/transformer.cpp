#include "attention/cross_attention.hpp"
#include "models/layers/positions.hpp"
#include "models/wan/transformer_weights.hpp"

namespace sparsp::wan {
namespace {

using kernels::Operation;

/// The cross-attention's norm never changes, but lies among the modulation to be used like it.
constexpr int kCrossShift = kModulations;

class WanTransformer final : public Transformer {
 public:
  WanTransformer(const Weights& weights, Device& device, const RankTokens& tokens,
                 std::span<const Conditioning> prompts)
      : weights_(weights),
        config_(weights.config),
        device_(device),
        block_size_(tokens.block_size),
        has_clean_frame_(tokens.first_frame_is_clean),
        state_(device, tokens, config_.width(),
               {weights.type, weights.gemm_type,
                std::max(config_.mlp_width, 4 * config_.input_channels), config_.layers + 1,
                kModulations + 2, config_.epsilon}),
        work_(device.tensor(DType::f32, 1, config_.frequencies + kModulations * config_.width())),
        time_(device.tensor(DType::f32, 1, config_.width())),
        time_activated_(device.tensor(weights.type, 1, config_.width())) {
    // Rows and columns each get a third of the pairs, and time the rest.
    const int spatial = config_.head_size / 6;
    rotation_ = rotation_table(
        device, tokens, {{{config_.head_size / 2 - 2 * spatial}, {spatial}, {spatial}}}, 10000);
    for (int layer = 0; layer < config_.layers; ++layer)
      state_.set_plain_norm(layer, kCrossShift, weights.blocks[layer].cross_norm);
    for (const Conditioning& prompt : prompts) texts_.push_back(prepare_text(prompt.states));
    if (weights.image) image_.emplace(prepare_image(*weights.image, prompts[0].image_states));
  }

  void predict(const Matrix& patches, float timestep, int prompt, const SelfAttention& attention,
               const Matrix& velocity) override {
    embed_time(timestep, 0);
    if (has_clean_frame_) embed_time(0, 1);
    state_.add_one({kScale, kMlpScale});
    state_.embed(weights_.patch_in, patches);
    state_.add_and_normalize(state_.all(), {}, nullptr, state_.vector(0, kShift));
    for (int layer = 0; layer < config_.layers; ++layer) {
      const AttentionWeights& self = weights_.blocks[layer].self;
      // Attention has taken all of its input before it writes its output.
      attention.attend(
          layer,
          {[&](Rows rows) { return project(self.query, self.query_norm, 0, rows, rotation_); },
           [&](Rows rows) { return project(self.key, self.key_norm, 1, rows, rotation_); },
           [&](Rows rows, std::int64_t first, std::int64_t count) {
             return state_.project_values(self.value, rows, first, count);
           },
           [this, layer, prompt](Rows rows) { finish_layer(layer, texts_[prompt], rows); },
           state_.residual()},
          state_.attended());
    }
    attention.finish_pass();
    weights_.patch_out.apply(device_, state_.attended(), velocity);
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
          layer, {own.key.apply(device_, embedded, keys), {own.key_norm.floats(), config_.epsilon}},
          {own.value.apply(device_, embedded, values)});
    }
    device_.synchronize();  // before the temporaries go
  }

  [[nodiscard]] CrossAttention prepare_text(const std::vector<float>& states) const {
    // The rows past the prompt are all alike, so one of them can stand for the rest.
    const int tokens = count_of(states) / config_.text_width;
    CrossAttention attention =
        cross_attention(std::min(tokens + 1, kTextRows), std::max(kTextRows - tokens, 1));
    const Tensor input = padded_for(attention, states, config_.text_width);
    const Tensor hidden = device_.tensor(weights_.type, input.rows, config_.width());
    const Tensor text = device_.tensor(weights_.type, input.rows, config_.width());
    weights_.text_out.apply(device_, weights_.text_in.apply(device_, input, hidden, true), text);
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
    embedder.in.apply(device_, embedder.first_norm.apply(device_, input, input, kEpsilon), hidden);
    device_.kernels().elementwise({Operation::exact_gelu, hidden, {}, hidden});
    embedder.last_norm.apply(device_, embedder.out.apply(device_, hidden, image), image, kEpsilon);
    set_keys(attention, image,
             [](const BlockWeights& block) -> const ImageKeys& { return *block.image; });
    return attention;
  }

  void embed_time(float timestep, int set) {
    kernels::Kernels& ops = device_.kernels();
    weights_.time.apply(device_, sinusoidal_embedding(timestep, config_.frequencies), work_, time_);
    ops.elementwise({Operation::silu, time_, {}, time_activated_});
    const Matrix projected = weights_.time_projection.apply(
        device_, time_activated_, work_.reshaped(1, kModulations * config_.width()));
    for (int layer = 0; layer < config_.layers; ++layer)
      ops.elementwise({Operation::add, weights_.blocks[layer].modulation, projected,
                       state_.modulation(layer, set).reshaped(1, projected.columns)});
    // The last norm takes the embedding itself, not its projection.
    ops.elementwise({Operation::add, weights_.final_modulation.reshaped(2, config_.width()), time_,
                     state_.modulation(config_.layers, set).row_range(0, 2)});
  }

  [[nodiscard]] HeadRows project(const Linear& linear, const Tensor& norm, int index, Rows rows,
                                 const Matrix& rotation = {}) const {
    return {linear.apply(device_, state_.normed(rows), state_.third(index, rows)),
            {norm.floats(), config_.epsilon},
            rotation ? rows.of(rotation) : Matrix()};
  }

  void finish_layer(int layer, CrossAttention& text, Rows rows) {
    const BlockWeights& block = weights_.blocks[layer];
    state_.add_and_normalize(rows, state_.project_out(block.self.out, rows),
                             state_.vector(layer, kGate), state_.vector(layer, kCrossShift));

    const HeadRows queries = project(block.cross.query, block.cross.query_norm, 0, rows);
    const Matrix attended = rows.of(state_.attended());
    text.attend(layer, queries, state_.third(1, rows), attended);
    if (image_) {
      image_->attend(layer, queries, state_.third(1, rows), state_.third(2, rows));
      device_.kernels().elementwise({Operation::add, attended, state_.third(2, rows), attended});
    }
    state_.add_and_normalize(rows, state_.project_out(block.cross.out, rows), nullptr,
                             state_.vector(layer, kMlpShift));
    state_.add_and_normalize(rows, state_.apply(block.mlp, rows), state_.vector(layer, kMlpGate),
                             state_.vector(layer + 1, kShift), layer + 1 == config_.layers);
  }

  const Weights& weights_;
  const TransformerConfig& config_;
  Device& device_;
  int block_size_;
  bool has_clean_frame_;
  TokenState state_;
  Tensor rotation_, work_, time_, time_activated_;
  std::vector<CrossAttention> texts_;
  std::optional<CrossAttention> image_;
};

}  // namespace

std::unique_ptr<Transformer> Weights::start(Device& device, const RankTokens& tokens,
                                            std::span<const Conditioning> prompts) const {
  return std::make_unique<WanTransformer>(*this, device, tokens, prompts);
}

}  // namespace sparsp::wan
