#include "models/hunyuan/transformer_weights.hpp"
#include "models/layers/positions.hpp"

namespace sparsp::hunyuan {
namespace {

using kernels::Operation;

constexpr float kEpsilon = 1e-6F;

/// An embedding of the timestep, with a part that is the same at every step.
class TimeCondition {
 public:
  TimeCondition(const Weights& weights, const Context& context)
      : context_(context),
        device_(context.device),
        work_(device_.tensor(
            DType::f32, 1,
            weights.config.width() +
                std::max({kFrequencies, weights.config.text_width, weights.config.pooled_width}))),
        fixed_(device_.zeros(DType::f32, 1, weights.config.width())),
        sum_(device_.tensor(DType::f32, 1, fixed_.columns)),
        activated_(device_.tensor(weights.type, 1, fixed_.columns)) {}

  void add_fixed(const Embedder& embedder, std::span<const float> input) {
    device_.kernels().elementwise(
        {Operation::add, fixed_, embedder.apply(context_, input, work_, sum_), fixed_});
  }

  /// With SiLU applied, as the modulations take it.
  const Matrix& at(const Embedder& time, float timestep) {
    device_.kernels().elementwise(
        {Operation::add,
         time.apply(context_, sinusoidal_embedding(timestep, kFrequencies), work_, sum_), fixed_,
         sum_});
    device_.kernels().elementwise({Operation::silu, sum_, {}, activated_});
    return activated_;
  }

 private:
  Context context_;
  Device& device_;
  Tensor work_, fixed_, sum_, activated_;
};

/// Turns Llama's states into the text tokens of a step. Every rank with text refines all of it.
class Refiner {
 public:
  Refiner(const Weights& weights, const Context& context, const std::vector<float>& states,
          std::int64_t block_size)
      : weights_(weights),
        context_(context),
        device_(context.device),
        states_(device_.upload(states, weights.config.text_width, weights.type)),
        padded_(device_.zeros(weights.type, round_up(states_.rows, block_size),
                              weights.config.width())),
        gates_(device_.tensor(DType::f32, 2, padded_.columns)),
        condition_(weights, context),
        sequence_(context, padded_.row_range(0, states_.rows),
                  {weights.config.heads, 4 * padded_.columns, Operation::silu, kEpsilon}) {
    std::vector<float> mean(states_.columns);
    for (std::size_t i = 0; i < states.size(); ++i)
      mean[i % mean.size()] += states[i] / static_cast<float>(states_.rows);
    condition_.add_fixed(weights.refiner_text, mean);
  }

  const Matrix& refine(float timestep) {
    const Matrix& time = condition_.at(weights_.refiner_time, timestep);
    weights_.text_in.apply(context_, states_, padded_.row_range(0, states_.rows));
    for (const auto& [block, gates] : weights_.refiner) {
      gates.apply(context_, time, gates_.reshaped(1, 2 * gates_.columns));
      sequence_.apply(block, gates_);
    }
    return padded_;
  }

 private:
  const Weights& weights_;
  Context context_;
  Device& device_;
  Tensor states_, padded_, gates_;
  TimeCondition condition_;
  PlainSequence sequence_;
};

class HunyuanTransformer final : public Transformer {
 public:
  HunyuanTransformer(const Weights& weights, const Context& context, const RankTokens& tokens,
                     const Conditioning& prompt)
      : weights_(weights),
        config_(weights.config),
        context_(context),
        device_(context.device),
        state_(context, tokens, config_.width(),
               {.type = weights.type,
                .gemm_type = weights.gemm_type,
                .hidden_width =
                    config_.width() + std::max(config_.mlp_width, config_.latents.token_values()),
                .sets = TokenState::Sets::video_and_text,
                .modulations = config_.layers + 1,
                .epsilon = kEpsilon,
                .keeps_normed = true}),
        rotation_(rotation_table(device_, tokens,
                                 {{{config_.rotary_sizes[0] / 2},
                                   {config_.rotary_sizes[1] / 2},
                                   {config_.rotary_sizes[2] / 2}}},
                                 config_.rotary_base)),
        condition_(weights, context) {
    condition_.add_fixed(weights.pooled, prompt.pooled);
    if (weights.guidance)
      condition_.add_fixed(*weights.guidance,
                           sinusoidal_embedding(1000 * prompt.guidance, kFrequencies));
    if (tokens.first_row_of(StreamKind::text) < state_.all().count)
      refiner_.emplace(weights, context, prompt.states, tokens.block_size);
  }

  void embed(const Matrix& patches, std::span<const float> timesteps, int /*prompt*/) override {
    time_ = condition_.at(weights_.time, timesteps[0]);
    modulate_output(time_);
    for (int layer = 0; layer < kModulationLead; ++layer) modulate(time_, layer);
    state_.embed(weights_.patch_in, patches, refiner_ ? refiner_->refine(timesteps[0]) : Matrix());
    state_.add_and_normalize(state_.all(), {}, nullptr, state_.vector(0, kShift));
  }

  LayerWork block(int layer) override {
    modulate(time_, layer + kModulationLead);
    const Block& own = weights_.blocks[layer];
    return {
        .queries =
            [&](Rows rows) { return project(own, &Stream::query, &Stream::query_norm, 0, rows); },
        .keys = [&](Rows rows) { return project(own, &Stream::key, &Stream::key_norm, 1, rows); },
        .values =
            [&](Rows rows, std::int64_t first, std::int64_t count) {
              return apply(own, &Stream::value, rows, state_.normed(rows),
                           state_.third(2, rows).column_range(first, count), first);
            },
        .finish = [this, layer](Rows rows) { finish_layer(layer, rows); },
        .input = state_.input(),
        .output = state_.attended(),
        .state = state_.residual()};
  }

  void head(const Matrix& prediction) override {
    weights_.patch_out.apply(context_, state_.attended(), prediction);
  }

 private:
  void modulate(const Matrix& time, int layer) {
    if (layer >= config_.layers) return;
    const Block& block = weights_.blocks[layer];
    const std::int64_t values = block.video.modulation.bias.columns;
    block.video.modulation.apply(context_, time, state_.modulation(layer, 0).reshaped(1, values));
    if (refiner_)
      block.text().modulation.apply(context_, time,
                                    state_.modulation(layer, 1).reshaped(1, values));
    state_.add_one({kScale, kMlpScale}, layer);
  }

  // Here alone the scale comes first.
  void modulate_output(const Matrix& time) {
    const Matrix last = state_.modulation(config_.layers, 0);
    weights_.final_modulation.apply_rows(context_, time, last.row_range(kScale, 1), 0);
    weights_.final_modulation.apply_rows(context_, time, last.row_range(kShift, 1),
                                         config_.width());
    state_.add_one({kScale}, config_.layers);
  }

  /// `input` and `output` hold just these rows. Returns `output`.
  [[nodiscard]] Matrix apply(const Block& block, const Linear Stream::* layer, Rows rows,
                             const LinearInput& input, const Matrix& output,
                             std::int64_t first = 0) const {
    const Rows video{0, block.own_text ? state_.video_part(rows).count : rows.count};
    const Rows text{video.count, rows.count - video.count};
    (block.video.*layer)
        .apply_rows(context_, input.row_range(0, video.count), video.of(output), first);
    (block.text().*layer)
        .apply_rows(context_, input.row_range(text.first, text.count), text.of(output), first);
    return output;
  }

  [[nodiscard]] HeadRows project(const Block& block, const Linear Stream::* layer,
                                 const Tensor Stream::* norm, int index, Rows rows) const {
    return {apply(block, layer, rows, state_.normed(rows), state_.third(index, rows)),
            {(block.video.*norm).floats(), kEpsilon, true},
            rows.of(rotation_),
            block.own_text ? (block.text().*norm).floats() : nullptr,
            state_.video_part(rows).count};
  }

  void finish_layer(int layer, Rows rows) {
    const Block& block = weights_.blocks[layer];
    const Stream& text = block.text();
    const Matrix update = state_.update(rows);
    if (block.video.mlp && text.mlp) {
      state_.add_and_normalize(
          rows, apply(block, &Stream::out, rows, state_.attended_input(rows), update),
          state_.vector(layer, kGate), state_.vector(layer, kMlpShift));
      const Rows video = state_.video_part(rows);
      state_.apply(*block.video.mlp, video);
      state_.apply(*text.mlp, {video.first + video.count, rows.count - video.count}, video.count);
    } else if (block.video.side) {
      const std::int64_t width = config_.width();
      const Matrix both = state_.hidden(rows, width + config_.mlp_width);
      device_.kernels().elementwise(
          {Operation::copy, rows.of(state_.attended()), {}, both.column_range(0, width)});
      block.video.out.apply(context_, state_.expand(*block.video.side, rows, both), update);
    }
    state_.add_and_normalize(rows, update, state_.vector(layer, block.own_text ? kMlpGate : kGate),
                             state_.vector(layer + 1, kShift), layer + 1 == config_.layers);
  }

  const Weights& weights_;
  const TransformerConfig& config_;
  Context context_;
  Device& device_;
  TokenState state_;
  Tensor rotation_;
  TimeCondition condition_;
  Matrix time_;
  std::optional<Refiner> refiner_;
};

}  // namespace

std::unique_ptr<Transformer> Weights::start(const Context& context, const RankTokens& tokens,
                                            std::span<const Conditioning> prompts) const {
  return std::make_unique<HunyuanTransformer>(*this, context, tokens, prompts[0]);
}

}  // namespace sparsp::hunyuan
