#include <cmath>

#include "models/cogvideox/transformer_weights.hpp"
#include "models/layers/positions.hpp"

namespace sparsp::cogvideox {
namespace {

using kernels::Operation;

/// The grid is fitted into the middle of the one that the model was trained on.
std::array<RotaryAxis, 3> rotary_axes(const TransformerConfig& config, const Axes& grid) {
  const double rows = config.trained_rows;
  const double columns = config.trained_columns;
  const bool is_tall = 1.0 * grid[1] / grid[2] > rows / columns;
  const auto axis = [&](int count, double room, double length) {
    const double start = std::nearbyint((room - length) / 2);
    const double last = (start + length) * (count - 1) / count;
    return RotaryAxis{3 * config.head_size / 16, start, (last - start) / std::max(count - 1, 1)};
  };
  return {RotaryAxis{config.head_size / 8},
          axis(grid[1], rows, is_tall ? rows : std::nearbyint(columns / grid[2] * grid[1])),
          axis(grid[2], columns, is_tall ? std::nearbyint(rows / grid[1] * grid[2]) : columns)};
}

/// [row][width]: waves of the frame, the column and the row, with the sines first. Zeros for text.
void write_position_waves(const TransformerConfig& config, const RankTokens& tokens,
                          std::span<float> table) {
  const auto width = static_cast<int>(config.width());
  std::array<std::vector<std::vector<float>>, 3> waves;
  for (int axis = 0; axis < 3; ++axis) {
    for (int index = 0; index < tokens.sequence.extent()[axis]; ++index) {
      auto& own = waves[axis].emplace_back(
          axis == 0 ? sinusoidal_embedding(index / config.temporal_scale, width / 4)
                    : sinusoidal_embedding(index / config.spatial_scale, 3 * width / 8));
      std::ranges::rotate(own, own.begin() + count_of(own) / 2);
    }
  }
  for (std::size_t row = 0; row < tokens.tokens.size(); ++row) {
    const std::optional<Axes> position = tokens.position_of(tokens.tokens[row]);
    if (!position) continue;
    const Axes& at = *position;
    float* next = &table[row * width];
    for (const int axis : {0, 2, 1}) next = std::ranges::copy(waves[axis][at[axis]], next).out;
  }
}

/// Layer i has the modulations 2i and 2i + 1. The last two are those of the two final norms.
class CogTransformer final : public Transformer {
 public:
  CogTransformer(const Weights& weights, const Context& context, const RankTokens& tokens,
                 std::span<const Conditioning> prompts)
      : weights_(weights),
        config_(weights.config),
        context_(context),
        device_(context.device),
        state_(context, tokens, config_.width(),
               {.type = weights.type,
                .gemm_type = weights.gemm_type,
                .hidden_width = std::max(config_.mlp_width, config_.latents.token_values()),
                .sets = TokenState::Sets::video_and_text,
                .modulations = 2 * config_.layers + 2,
                .modulation_rows = 3,
                .epsilon = config_.epsilon}),
        work_(device_.tensor(DType::f32, 1, config_.width() + config_.time_width)),
        time_(device_.tensor(DType::f32, 1, config_.time_width)),
        time_activated_(device_.tensor(weights.type, 1, config_.time_width)) {
    if (config_.rotates) {
      rotation_ =
          rotation_table(device_, tokens, rotary_axes(config_, tokens.sequence.extent()), 10000);
    } else {
      positions_ = device_.made(
          weights.type, state_.all().count, config_.width(),
          [&](std::span<float> table) { write_position_waves(config_, tokens, table); });
    }
    for (const Conditioning& prompt : prompts) {
      const Tensor states = device_.upload(prompt.states, config_.text_width, weights.type);
      texts_.push_back(device_.zeros(
          weights.type, round_up<std::int64_t>(states.rows, tokens.block_size), config_.width()));
      weights.text_in.apply(context_, states, texts_.back().row_range(0, states.rows));
      device_.synchronize();
    }
  }

  void embed(const Matrix& patches, std::span<const float> timesteps, int prompt) override {
    modulate(timesteps[0]);
    state_.embed(weights_.patch_in, patches, texts_[prompt]);
    state_.add_and_normalize(state_.all(), positions_, nullptr, state_.vector(0, kShift));
  }

  LayerWork block(int layer) override {
    const Block& own = weights_.blocks[layer];
    return {.queries = [&](Rows rows) { return project(own.query, own.query_norm, 0, rows); },
            .keys = [&](Rows rows) { return project(own.key, own.key_norm, 1, rows); },
            .values = std::bind_front(&TokenState::project_values, &state_, std::cref(own.value)),
            .finish = [this, layer](Rows rows) { finish_layer(layer, rows); },
            .input = state_.input(),
            .output = state_.attended(),
            .state = state_.residual()};
  }

  void head(const Matrix& prediction) override {
    const int last = 2 * config_.layers + 1;
    device_.kernels().normalize({state_.attended(), state_.attended(), state_.vector(last, kScale),
                                 state_.vector(last, kShift), config_.epsilon, true});
    weights_.patch_out.apply(context_, state_.attended(), prediction);
  }

 private:
  /// Calls visit(modulation, norm) for each norm that the timestep modulates.
  void for_each_norm(const auto& visit) const {
    for (int layer = 0; layer < config_.layers; ++layer) {
      visit(state_.modulation(2 * layer, 0), weights_.blocks[layer].attention_norm);
      visit(state_.modulation(2 * layer + 1, 0), weights_.blocks[layer].mlp_norm);
    }
    visit(state_.modulation(2 * config_.layers + 1, 0), weights_.output_norm);
  }

  // Each norm's own weight and bias are folded into its shift and scale.
  void modulate(float timestep) {
    kernels::Kernels& ops = device_.kernels();
    const std::int64_t width = config_.width();
    weights_.time.apply(context_, sinusoidal_embedding(timestep, static_cast<int>(width)), work_,
                        time_);
    ops.elementwise({Operation::silu, time_, {}, time_activated_});
    for_each_norm([&](const Matrix& table, const ModulatedNorm& norm) {
      norm.modulation.apply(context_, time_activated_,
                            table.reshaped(1, norm.modulation.bias.columns));
    });
    state_.add_one({kScale});
    for_each_norm([&](const Matrix& table, const ModulatedNorm& norm) {
      for (std::int64_t first = 0; first * width < norm.modulation.bias.columns; first += 3) {
        const Matrix shift = table.row_range(first + kShift, 1);
        const Matrix scale = table.row_range(first + kScale, 1);
        ops.elementwise({Operation::multiply, scale, norm.norm.bias, work_.reshaped(1, width)});
        ops.elementwise({Operation::add, shift, work_.reshaped(1, width), shift});
        ops.elementwise({Operation::multiply, scale, norm.norm.weight, scale});
      }
    });
    state_.set_plain_norm(2 * config_.layers, kShift, weights_.final_norm);
  }

  [[nodiscard]] HeadRows project(const Linear& linear, const NormWeights& norm, int index,
                                 Rows rows) const {
    constexpr float kHeadEpsilon = 1e-6F;
    return {linear.apply(context_, state_.normed(rows), state_.third(index, rows)),
            {norm.weight.floats(), kHeadEpsilon, true, norm.bias.floats()},
            rotation_ ? rows.of(rotation_) : Matrix()};
  }

  void finish_layer(int layer, Rows rows) {
    const Block& block = weights_.blocks[layer];
    state_.add_and_normalize(rows, state_.project_out(block.out, rows),
                             state_.vector(2 * layer, kGate), state_.vector(2 * layer + 1, kShift));
    state_.add_and_normalize(rows, state_.apply(block.mlp, rows),
                             state_.vector(2 * layer + 1, kGate),
                             state_.vector(2 * layer + 2, kShift), layer + 1 == config_.layers);
  }

  const Weights& weights_;
  const TransformerConfig& config_;
  Context context_;
  Device& device_;
  TokenState state_;
  Tensor rotation_, positions_, work_, time_, time_activated_;
  std::vector<Tensor> texts_;
};

}  // namespace

std::unique_ptr<Transformer> Weights::start(const Context& context, const RankTokens& tokens,
                                            std::span<const Conditioning> prompts) const {
  return std::make_unique<CogTransformer>(*this, context, tokens, prompts);
}

}  // namespace sparsp::cogvideox
