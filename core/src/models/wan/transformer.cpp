#include "models/wan/transformer.hpp"

#include <cmath>

#include "support/table.hpp"

namespace sparsp::wan {
namespace {

using kernels::Operation;

enum ModulationRow : std::uint8_t { kShift, kScale, kGate, kMlpShift, kMlpScale, kMlpGate };

/// [row][pair][cosine, sine]. Rows and columns each get a third of the pairs, and time the rest.
std::vector<float> rotation_table(const Axes& grid, int head_size, std::span<const int> tokens) {
  const int spatial = head_size / 6;
  const Axes pairs{head_size / 2 - 2 * spatial, spatial, spatial};
  std::array<Table<float>, 3> turns;
  for (int axis = 0; axis < 3; ++axis) {
    turns[axis] = Table<float>(grid[axis], 2 * std::size_t(pairs[axis]));
    for (int position = 0; position < grid[axis]; ++position) {
      auto turn = turns[axis][position].begin();
      for (int pair = 0; pair < pairs[axis]; ++pair) {
        const double angle = position * std::pow(10000.0, -1.0 * pair / pairs[axis]);
        *turn++ = static_cast<float>(std::cos(angle));
        *turn++ = static_cast<float>(std::sin(angle));
      }
    }
  }
  std::vector<float> table;
  table.reserve(tokens.size() * head_size);
  for (const int token : tokens) {
    const Axes at = coordinates_of(std::max(token, 0), grid);
    for (int axis = 0; axis < 3; ++axis) {
      table.insert(table.end(), turns[axis][at[axis]].begin(), turns[axis][at[axis]].end());
    }
  }
  return table;
}

}  // namespace

Transformer::Transformer(const TransformerWeights& weights, Device& device, const Axes& grid,
                         int block_size, std::span<const int> tokens)
    : weights_(weights),
      config_(weights.config),
      device_(device),
      type_(weights.patch_in.weight.type),
      block_size_(block_size),
      rotation_(device.upload(rotation_table(grid, config_.head_size, tokens), config_.head_size,
                              DType::f32)),
      waves_(device.tensor(DType::f32, 1, config_.frequencies)),
      time_hidden_(device.tensor(DType::f32, 1, config_.width())),
      time_(device.tensor(DType::f32, 1, config_.width())),
      time_activated_(device.tensor(type_, 1, config_.width())),
      time_projected_(device.tensor(DType::f32, 1, kModulations * config_.width())),
      modulations_(device.tensor(DType::f32, config_.layers + 1, kModulations * config_.width())),
      state_(device.tensor(type_, std::ssize(tokens), config_.width())),
      attended_(device.tensor(type_, state_.rows, state_.columns)),
      update_(device.tensor(type_, state_.rows, state_.columns)),
      wide_(device.tensor(type_, state_.rows,
                          std::max({3 * config_.width(), std::int64_t{config_.mlp_width},
                                    std::int64_t{config_.patch_values()}}))),
      normed_(attended_) {
  if (weights.blocks[0].mlp_in.weight.type == DType::f8)
    normed_ = narrow_ = device.tensor(DType::f8, state_.rows, state_.columns);
}

CrossAttention Transformer::prepare_prompt(std::vector<float> states) const {
  // The rows past the prompt are all alike, so one of them can stand for the rest.
  const int tokens = count_of(states) / config_.text_width;
  CrossAttention attention(device_, {nullptr, type_, block_size_, config_.head_size}, config_.heads,
                           static_cast<int>(state_.rows / block_size_), config_.layers,
                           std::min(tokens + 1, kTextRows), std::max(kTextRows - tokens, 1));
  states.resize(static_cast<std::size_t>(attention.padded_keys()) * config_.text_width);
  const Tensor input = device_.upload(states, config_.text_width, type_);
  const auto rows = [&] { return device_.tensor(type_, input.rows, config_.width()); };
  const Tensor text = rows();
  const Tensor keys = rows();
  const Tensor values = rows();
  weights_.text_out.apply(device_, weights_.text_in.apply(device_, input, keys, true), text);
  for (int layer = 0; layer < config_.layers; ++layer) {
    const AttentionWeights& cross = weights_.blocks[layer].cross;
    attention.set_keys(
        layer, {cross.key.apply(device_, text, keys), cross.key_norm.floats(), config_.epsilon},
        {cross.value.apply(device_, text, values)});
  }
  device_.synchronize();  // before the temporaries go
  return attention;
}

void Transformer::embed_time(float timestep) {
  const int half = config_.frequencies / 2;
  std::vector<float> waves(config_.frequencies);
  for (int i = 0; i < half; ++i) {
    const double angle = timestep * std::pow(10000.0, -1.0 * i / half);
    waves[i] = static_cast<float>(std::cos(angle));
    waves[half + i] = static_cast<float>(std::sin(angle));
  }
  kernels::Kernels& ops = device_.kernels();
  device_.copy(waves_.data, waves.data(), waves_.bytes(), Lane::compute);
  ops.elementwise(
      {Operation::silu, weights_.time_in.apply(device_, waves_, time_hidden_), {}, time_hidden_});
  ops.elementwise({Operation::silu,
                   weights_.time_out.apply(device_, time_hidden_, time_),
                   {},
                   time_activated_});
  weights_.time_projection.apply(device_, time_activated_, time_projected_);
  for (int layer = 0; layer < config_.layers; ++layer) {
    ops.elementwise({Operation::add, weights_.blocks[layer].modulation, time_projected_,
                     modulations_.row_range(layer, 1)});
  }
  // The last norm takes the embedding itself, not its projection.
  ops.elementwise({Operation::add, weights_.final_modulation.reshaped(2, config_.width()), time_,
                   modulations_.row_range(config_.layers, 1).reshaped(2, config_.width())});
}

const float* Transformer::modulation(int layer, int row) const {
  return static_cast<const float*>(modulations_.at(layer, row * config_.width()));
}

void Transformer::add_and_normalize(Rows rows, const Matrix& update, const float* gate,
                                    const float* weight, const float* bias, bool is_last) {
  device_.kernels().normalize({rows.of(state_), rows.of(is_last ? attended_ : normed_), weight,
                               bias, config_.epsilon, true, false, update, gate});
}

/// Queries, keys and values borrow the MLP's memory.
Matrix Transformer::third(int index, Rows rows) const {
  return wide_.reshaped(3 * rows.count, state_.columns).row_range(index * rows.count, rows.count);
}

HeadRows Transformer::project(const Linear& linear, const Tensor& norm, int index, Rows rows,
                              bool rotates) const {
  return {linear.apply(device_, rows.of(normed_), third(index, rows)), norm.floats(),
          config_.epsilon, rotates ? rows.of(rotation_) : Matrix()};
}

Matrix Transformer::project_out(const Linear& linear, Rows rows) const {
  if (narrow_)
    device_.kernels().elementwise({Operation::copy, rows.of(attended_), {}, rows.of(narrow_)});
  return linear.apply(device_, rows.of(normed_), rows.of(update_));
}

void Transformer::finish_layer(int layer, CrossAttention& prompt, Rows rows) {
  const BlockWeights& block = weights_.blocks[layer];
  add_and_normalize(rows, project_out(block.self.out, rows), modulation(layer, kGate),
                    block.cross_norm_weight.floats(), block.cross_norm_bias.floats());

  prompt.attend(layer, project(block.cross.query, block.cross.query_norm, 0, rows, false),
                third(1, rows), rows.of(attended_));
  add_and_normalize(rows, project_out(block.cross.out, rows), nullptr, modulation(layer, kMlpScale),
                    modulation(layer, kMlpShift));

  const Matrix hidden{wide_.data, normed_.type, rows.count, config_.mlp_width};
  block.mlp_in.apply(device_, rows.of(normed_), hidden, true);
  add_and_normalize(rows, block.mlp_out.apply(device_, hidden, rows.of(update_)),
                    modulation(layer, kMlpGate), modulation(layer + 1, kScale),
                    modulation(layer + 1, kShift), layer + 1 == config_.layers);
}

void Transformer::predict(const Matrix& patches, float timestep, CrossAttention& prompt,
                          const SelfAttention& attention, const Matrix& velocity) {
  embed_time(timestep);
  const Matrix rounded = wide_.reshaped(state_.rows, patches.columns);
  device_.kernels().elementwise({Operation::copy, patches, {}, rounded});
  weights_.patch_in.apply(device_, rounded, state_);
  add_and_normalize({0, state_.rows}, {}, nullptr, modulation(0, kScale), modulation(0, kShift));

  for (int layer = 0; layer < config_.layers; ++layer) {
    const AttentionWeights& self = weights_.blocks[layer].self;
    // Attention has taken all of its input from `normed_` before it writes its output.
    attention.attend(
        layer,
        {[&](Rows rows) { return project(self.query, self.query_norm, 0, rows, true); },
         [&](Rows rows) { return project(self.key, self.key_norm, 1, rows, true); },
         [&](Rows rows, std::int64_t first, std::int64_t count) {
           return self.value.apply_columns(device_, rows.of(normed_), third(2, rows), first, count);
         },
         [this, layer, &prompt](Rows rows) { finish_layer(layer, prompt, rows); }},
        attended_);
  }
  attention.finish_pass();
  weights_.patch_out.apply(device_, attended_, velocity);
}

}  // namespace sparsp::wan
