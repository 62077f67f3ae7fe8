#include "models/encoders/qwen.hpp"

#include <cmath>

#include "models/encoders/halves_rotation.hpp"
#include "support/require.hpp"

namespace sparsp {

QwenEncoder::QwenEncoder(const Component& files, const Config& preprocessing, int layers)
    : weights_(files.weights.part_around("embed_tokens.weight").value_or(files.weights)),
      config_(files.config.section("text_config")),
      info_{weights_.origin(), config_.size("hidden_size", 4096),
            config_.size("vocab_size", 151936, 1 << 24)},
      vision_(files, preprocessing, info_.width),
      layers_(layers),
      heads_(config_.size("num_attention_heads", 32)),
      key_heads_(config_.size("num_key_value_heads", heads_)),
      head_size_(config_.size("head_dim", 128)),
      hidden_width_(config_.size("intermediate_size", 22016)),
      epsilon_(static_cast<float>(config_.get("rms_norm_eps", 1e-6))) {
  files.config.expect("model_type", R"("qwen3_vl")");
  config_.expect("hidden_act", R"("silu")");
  config_.expect("attention_bias", "false");
  const Config rotation =
      config_.section(config_.has("rope_parameters") ? "rope_parameters" : "rope_scaling");
  rotation.expect("rope_type", R"("default")");
  rotation_base_ = rotation.get("rope_theta", config_.get("rope_theta", 500000.0));
  pairs_by_axis_ = rotation.get<std::vector<int>>("mrope_section", {24, 20, 20});
  require(heads_ % key_heads_ == 0 && head_size_ % 2 == 0 && pairs_by_axis_.size() == 3,
          "{} describes a Qwen3-VL whose sizes do not fit each other", config_.origin());
  WeightLoader checker(weights_);
  std::ignore = embedding(checker);
  for (int index = 0; index < layers_; ++index) std::ignore = load_layer(checker, index);
  info_.parameters = checker.parameters() + vision_.parameters;
}

const StoredTensor& QwenEncoder::embedding(WeightLoader& loader) const {
  return loader.stored("embed_tokens.weight", {info_.vocabulary_size, info_.width});
}

QwenEncoder::Layer QwenEncoder::load_layer(WeightLoader& loader, int index) const {
  const auto norm = [&](char name) {
    return loader.vector(fmt::format("layers.{}.self_attn.{}_norm.weight", index, name),
                         head_size_);
  };
  return {load_llama_layer(loader, index, info_.width, std::int64_t{heads_} * head_size_,
                           std::int64_t{key_heads_} * head_size_, hidden_width_),
          norm('q'), norm('k')};
}

std::vector<float> QwenEncoder::encode(Device& device, DType type, const PromptTokens& prompt,
                                       int picture_id, const LayerProgress& progress) const {
  using kernels::Operation;
  WeightLoader loader(weights_, device, type);
  GatedRun run(device, type, embedding(loader).rows(prompt.ids), info_.width, epsilon_);
  std::vector<Axes> positions;
  std::vector<std::pair<Matrix, std::vector<Tensor>>> seen;  // each picture's rows of the state
  for (int next = 0; positions.size() < prompt.ids.size();) {
    if (prompt.ids[positions.size()] != picture_id || seen.size() == prompt.pictures.size()) {
      positions.push_back({next, next, next});
      ++next;
      continue;
    }
    const Image& picture = prompt.pictures[seen.size()];
    const auto [rows, columns] = vision_.tokens_of(picture);
    const auto& [place, features] = seen.emplace_back(
        run.state().row_range(std::ssize(positions), std::int64_t{rows} * columns),
        vision_.encode(device, type, picture, [&] { progress(0, layers_); }));
    device.kernels().elementwise({Operation::copy, features[0], {}, place});
    for (int token = 0; token < rows * columns; ++token)
      positions.push_back({next, next + token / columns, next + token % columns});
    next += std::max(rows, columns);
  }
  // The pairs take turns with time, height and width, and time gets the rest.
  const HalvesRotation rotation(
      device, std::ssize(positions), head_size_, [&](std::int64_t token, int pair) {
        const int axis = pair / 3 < pairs_by_axis_[pair % 3] ? pair % 3 : 0;
        return positions[token][axis] * std::pow(rotation_base_, -2.0 * pair / head_size_);
      });
  const auto prepare = [&](const Matrix& heads, const Tensor& norm) {
    const Matrix each = heads.reshaped(heads.rows * heads.columns / head_size_, head_size_);
    device.kernels().normalize({each, each, norm.floats(), nullptr, epsilon_});
    rotation.apply(heads);
    return heads;
  };
  DenseAttention attention(device);
  const Tensor bias = attention.causal_bias(std::ssize(positions));
  for (int index = 0; index < layers_; ++index) {
    progress(index, layers_);
    const Layer layer = load_layer(loader, index);
    const auto attend = [&](const Matrix& queries, const Matrix& keys, const Matrix& values) {
      attention.attend({prepare(queries, layer.query_norm), prepare(keys, layer.key_norm), values,
                        queries, heads_, true, bias});
    };
    run.apply(layer.gated, attend, false);
    for (const auto& [place, features] : seen) {
      if (index + 1 < count_of(features))
        device.kernels().elementwise({Operation::add, place, features[index + 1], place});
    }
  }
  progress(layers_, layers_);
  return device.download(run.state());
}

std::optional<Component> find_qwen(const WeightSet& file) {
  const std::optional<WeightSet> text = file.part_around("embed_tokens.weight");
  const std::optional<WeightSet> vision = file.part_around("deepstack_merger_list.0.norm.weight");
  if (!text || !vision || !text->has("layers.0.self_attn.q_norm.weight")) return std::nullopt;
  const std::int64_t head = size_along(*text, "layers.0.self_attn.q_norm.weight", 0);
  const std::string config = fmt::format(
      R"({{"text_config": {{"vocab_size": {}, "hidden_size": {}, "head_dim": {}, "num_attention_heads": {},
          "num_key_value_heads": {}, "intermediate_size": {}, "rope_theta": 5e6}},
          "vision_config": {{"num_position_embeddings": {}, "hidden_size": {}, "intermediate_size": {}, "depth": {}}}}})",
      size_along(*text, "embed_tokens.weight", 0), size_along(*text, "embed_tokens.weight", 1),
      head, size_along(*text, "layers.0.self_attn.q_proj.weight", 0) / head,
      size_along(*text, "layers.0.self_attn.k_proj.weight", 0) / head,
      size_along(*text, "layers.0.mlp.up_proj.weight", 0),
      size_along(*vision, "pos_embed.weight", 0), size_along(*vision, "pos_embed.weight", 1),
      size_along(*vision, "blocks.0.mlp.linear_fc1.weight", 0),
      count_numbered(*vision, "blocks.", ".norm1.weight"));
  return Component{file, Config::of(config, file.origin())};
}

}  // namespace sparsp
