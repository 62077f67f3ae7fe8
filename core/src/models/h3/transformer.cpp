#include <cmath>

#include "models/h3/transformer_weights.hpp"
#include "models/layers/positions.hpp"

namespace sparsp::h3 {
namespace {

using kernels::Operation;

/// A token's modulations are its modality's at that modality's time, or else a keyframe's.
constexpr int kKeyframeSet = kModalities;

/// Where each token lies in time and space. The stream of text has the keyframes at its end.
class Layout {
 public:
  Layout(const Sequence& sequence, const Conditioning& prompt, int text_tokens)
      : sequence_(sequence),
        prompt_(prompt),
        text_tokens_(text_tokens),
        grid_(sequence.streams[0].grid) {}

  [[nodiscard]] int set_of(int token) const {
    if (token < 0) return kVideo;
    const Sequence::Place place = sequence_.place_of(token);
    if (place.stream.kind != StreamKind::text)
      return place.stream.kind == StreamKind::audio ? kAudio : kVideo;
    if (place.index >= text_tokens_) return kKeyframeSet;
    return !prompt_.shows_picture.empty() && prompt_.shows_picture[place.index] ? kVideo : kText;
  }

  [[nodiscard]] Rotary::Position position_of(int token) const {
    if (token < 0) return {};
    const Sequence::Place place = sequence_.place_of(token);
    if (place.stream.kind == StreamKind::audio) {
      const auto [unused, side, step] = coordinates_of(place.index, place.stream.grid);
      return {1.0 * text_tokens_ + step, 0, along(2, side * (grid_[2] - 1))};
    }
    const bool is_video = place.stream.kind == StreamKind::video;
    if (!is_video && place.index < text_tokens_) return {1.0 * place.index, 0, 0};
    const auto [frame, row, column] =
        coordinates_of(place.index - (is_video ? 0 : text_tokens_), grid_);
    const int shown = is_video                           ? frames_before(frame)
                      : prompt_.keyframes[frame].is_last ? frames_before(grid_[0]) - 1
                                                         : 0;
    // Time is counted in the sound's steps: 40 a second, to the picture's 24.
    return {text_tokens_ + shown * 5.0 / 3, along(1, row), along(2, column)};
  }

 private:
  /// Of every five latent frames, the first shows one frame and the others four.
  [[nodiscard]] static int frames_before(int latent) {
    return 4 * latent - 3 * ceil_div(latent, 5);
  }

  /// A picture of any size has the area of a square of 32, and its middle.
  [[nodiscard]] double along(int axis, int index) const {
    return 16 + 32 * (index - grid_[axis] / 2.0) / std::sqrt(grid_[1] * grid_[2]);
  }

  const Sequence& sequence_;
  const Conditioning& prompt_;
  int text_tokens_;
  Axes grid_;
};

/// The rows of the stream of text, which no step changes.
Tensor embed_prompt(const Weights& weights, const Context& context, const Conditioning& prompt,
                    std::int64_t rows) {
  Device& device = context.device;
  const TransformerConfig& config = weights.config;
  const Tensor states = device.upload(prompt.states, config.text_width, weights.type);
  BlockRun run(context, weights.type, config, static_cast<int>(states.rows), config.epsilon);
  weights.text_in.apply(context, states, run.state().row_range(0, states.rows));
  for (const Block& block : weights.refiner) run.apply(block);
  Tensor embedded = device.zeros(weights.type, rows, config.token_width());
  device.kernels().elementwise({Operation::copy,
                                run.normalize(weights.refined_norm).row_range(0, states.rows),
                                {},
                                embedded.row_range(0, states.rows)});
  std::int64_t first = states.rows;
  for (const Keyframe& keyframe : prompt.keyframes) {
    const Tensor patches =
        device.upload(keyframe.latents.values(), config.latents.token_values(), weights.type);
    first += weights.patch_in.apply(context, patches, embedded.row_range(first, patches.rows)).rows;
    device.synchronize();
  }
  device.synchronize();  // before the temporaries go
  return embedded;
}

class H3Transformer final : public Transformer {
 public:
  H3Transformer(const Weights& weights, const Context& context, const RankTokens& tokens,
                const Conditioning& prompt, const Layout& layout)
      : weights_(weights),
        config_(weights.config),
        context_(context),
        device_(context.device),
        sets_(prompt.keyframes.empty() ? kModalities : kModalities + 1),
        prompt_(
            tokens.first_row_of(StreamKind::text) < std::ssize(tokens.tokens)
                ? embed_prompt(weights, context, prompt,
                               round_up(tokens.sequence.streams.back().grid[2], tokens.block_size))
                : Tensor()),
        state_(context, tokens, config_.token_width(),
               {.type = weights.type,
                .gemm_type = weights.gemm_type,
                .hidden_width = std::max<std::int64_t>({3 * config_.width(),
                                                        std::int64_t{2} * config_.mlp_width,
                                                        config_.latents.token_values()}),
                .modulations = config_.layers + 1,
                .epsilon = config_.epsilon,
                .keeps_normed = true,
                .attention_width = config_.width(),
                .subtracts_mean = false,
                .own_sets = sets_,
                .set_of = std::bind_front(&Layout::set_of, layout)}),
        rotation_(config_.rotary.table(
            device_, tokens.rows_with_guests(),
            [&](std::int64_t row) { return layout.position_of(tokens.token_at(row)); })),
        work_(device_.tensor(
            DType::f32, 1,
            config_.frequencies + config_.time_hidden_width + 2 * config_.time_width)),
        time_(device_.tensor(DType::f32, 1, config_.time_width)),
        times_(device_.tensor(weights.time_type, sets_, config_.time_width)),
        minus_ones_(device_.upload(std::vector(config_.latents.token_values(), -1.0F),
                                   config_.latents.token_values(), DType::f32)) {
    const std::int64_t end = tokens.first_row_of(StreamKind::text);
    audio_.first = std::min(tokens.first_row_of(StreamKind::audio), end);
    audio_.count = end - audio_.first;
  }

  // H3's time runs from 0 at pure noise to 1.
  void embed(const Matrix& patches, std::span<const float> timesteps, int /*prompt*/) override {
    const float video = 1 - timesteps.front() / 1000;
    const std::array times{video, video, 1 - timesteps.back() / 1000,
                           std::max(video, Keyframe::kSignal)};
    for (int set = 0; set < sets_; ++set) {
      embed_time(times.at(set), times_.row_range(set, 1));
      weights_.final_modulation.apply(
          context_, times_.row_range(set, 1),
          state_.modulation(config_.layers, set).reshaped(1, 2 * config_.token_width()));
    }
    state_.fold_norm(config_.layers, kScale, weights_.final_norm);
    modulate(0);
    state_.embed(weights_.patch_in, patches, prompt_);
    state_.embed_rows(weights_.audio_in, patches.column_range(0, config_.latents.audio_channels),
                      audio_);
    state_.add_and_normalize(state_.all(), {}, nullptr, state_.vector(0, kShift));
  }

  LayerWork block(int layer) override {
    if (layer + 1 < config_.layers) modulate(layer + 1);
    const Block& own = weights_.blocks[layer];
    return {.queries = [&](Rows rows) { return project(own.query, own.query_norm, 0, rows); },
            .keys = [&](Rows rows) { return project(own.key, own.key_norm, 1, rows); },
            .values = std::bind_front(&TokenState::project_values, &state_, std::cref(own.value)),
            .finish = [this, layer](Rows rows) { finish_layer(layer, rows); },
            .input = state_.input(),
            .output = state_.attended(),
            .state = state_.residual()};
  }

  // Its velocity points to the clean sample, and the samplers' to the noise.
  void head(const Matrix& prediction) override {
    if (prediction.rows == 0) return;
    weights_.patch_out.apply(context_, state_.last_normed(), prediction);
    weights_.audio_out.apply(context_, audio_.of(state_.last_normed()),
                             audio_.of(prediction).column_range(0, config_.latents.audio_channels));
    device_.kernels().elementwise({Operation::multiply, prediction, minus_ones_, prediction});
  }

 private:
  void embed_time(float time, const Matrix& output) {
    kernels::Kernels& ops = device_.kernels();
    if (weights_.time) {
      ops.elementwise({Operation::silu,
                       weights_.time->apply(
                           context_, sinusoidal_embedding(time, config_.frequencies), work_, time_),
                       {},
                       output});
      return;
    }
    const float place = std::clamp(time, 0.0F, 1.0F) * static_cast<float>(config_.table_rows - 1);
    const int below = std::min(static_cast<int>(place), config_.table_rows - 2);
    std::vector<float> shares(config_.time_width, static_cast<float>(below + 1) - place);
    shares.resize(2 * shares.size(), place - static_cast<float>(below));
    const Matrix both = work_.reshaped(2, config_.time_width);
    device_.write(shares, both);
    ops.elementwise({Operation::multiply, both, weights_.time_table.row_range(below, 2), both});
    ops.elementwise({Operation::add, both.row_range(0, 1), both.row_range(1, 1), output});
  }

  void modulate(int layer) {
    const ModulatedBlock& block = weights_.blocks[layer];
    const std::int64_t values = 6 * config_.token_width();
    for (int set = 0; set < sets_; ++set)
      block.modulation.apply_rows(context_, times_.row_range(set, 1),
                                  state_.modulation(layer, set).reshaped(1, values),
                                  set % kModalities * values);
    state_.fold_norm(layer, kScale, block.attention_norm);
    state_.fold_norm(layer, kMlpScale, block.mlp_norm);
  }

  [[nodiscard]] HeadRows project(const Linear& layer, const Tensor& norm, int index,
                                 Rows rows) const {
    return {.rows = layer.apply(context_, state_.normed(rows), state_.third(index, rows)),
            .norm = {norm.floats(), config_.epsilon, true},
            .rotation = rows.of(rotation_),
            .pair_distance = config_.rotary.pair_distance()};
  }

  void finish_layer(int layer, Rows rows) {
    const Block& block = weights_.blocks[layer];
    state_.add_and_normalize(rows, state_.project_out(block.out, rows), state_.vector(layer, kGate),
                             state_.vector(layer, kMlpShift));
    state_.add_and_normalize(rows, state_.apply(block.mlp, rows), state_.vector(layer, kMlpGate),
                             state_.vector(layer + 1, kShift), layer + 1 == config_.layers);
  }

  const Weights& weights_;
  const TransformerConfig& config_;
  Context context_;
  Device& device_;
  int sets_;
  Tensor prompt_;
  TokenState state_;
  Tensor rotation_, work_, time_, times_, minus_ones_;
  Rows audio_;
};

}  // namespace

std::unique_ptr<Transformer> Weights::start(const Context& context, const RankTokens& tokens,
                                            std::span<const Conditioning> prompts) const {
  const Layout layout(tokens.sequence, prompts[0], count_of(prompts[0].states) / config.text_width);
  return std::make_unique<H3Transformer>(*this, context, tokens, prompts[0], layout);
}

}  // namespace sparsp::h3
