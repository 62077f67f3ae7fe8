#include "models/encoders/llama.hpp"

#include <cmath>
#include <tuple>

#include "models/encoders/halves_rotation.hpp"
#include "support/require.hpp"

namespace sparsp {

LlamaEncoder::LlamaEncoder(const Component& files, int skipped_layers)
    : weights_(files.weights.part_around("embed_tokens.weight").value_or(files.weights)) {
  const Config& config = files.config;
  config.expect("model_type", R"("llama")");
  config.expect("hidden_act", R"("silu")");
  config.expect("rope_scaling", "null");
  const Config rotation = config.section("rope_parameters");
  rotation.expect("rope_type", R"("default")");
  info_ = {weights_.origin(), config.size("hidden_size", 4096),
           config.size("vocab_size", 32000, 1 << 24)};
  const int stored_layers = config.size("num_hidden_layers", 32);
  layers_ = stored_layers - skipped_layers;
  heads_ = config.size("num_attention_heads", 32);
  key_heads_ = config.size("num_key_value_heads", heads_);
  head_size_ = config.size("head_dim", info_.width / heads_);
  hidden_width_ = config.size("intermediate_size", 11008);
  epsilon_ = static_cast<float>(config.get("rms_norm_eps", 1e-6));
  rotation_base_ = rotation.get("rope_theta", config.get("rope_theta", 10000.0));
  require(layers_ > 0 && heads_ % key_heads_ == 0 && head_size_ % 2 == 0,
          "{} describes a Llama with too few layers, or with heads that do not divide",
          config.origin());

  WeightLoader checker(weights_);
  std::ignore = embedding(checker);
  for (int index = 0; index < stored_layers; ++index) std::ignore = load_layer(checker, index);
  std::ignore = checker.vector("norm.weight", info_.width);
  checker.require_all_used({"lm_head.", "rotary_emb."});
  info_.parameters = checker.parameters();
}

const StoredTensor& LlamaEncoder::embedding(WeightLoader& loader) const {
  return loader.stored("embed_tokens.weight", {info_.vocabulary_size, info_.width});
}

GatedLayer load_llama_layer(WeightLoader& loader, int index, std::int64_t width,
                            std::int64_t queries, std::int64_t keys, std::int64_t hidden) {
  const auto load = [&](const char* name, const Shape& shape) {
    return loader.matrix(fmt::format("layers.{}.{}.weight", index, name), shape,
                         shape.size() == 1 ? DType::f32 : loader.type());
  };
  return {load("input_layernorm", {width}),           load("self_attn.q_proj", {queries, width}),
          load("self_attn.k_proj", {keys, width}),    load("self_attn.v_proj", {keys, width}),
          load("self_attn.o_proj", {width, queries}), load("post_attention_layernorm", {width}),
          load("mlp.gate_proj", {hidden, width}),     load("mlp.up_proj", {hidden, width}),
          load("mlp.down_proj", {width, hidden})};
}

GatedLayer LlamaEncoder::load_layer(WeightLoader& loader, int index) const {
  return load_llama_layer(loader, index, info_.width, std::int64_t{heads_} * head_size_,
                          std::int64_t{key_heads_} * head_size_, hidden_width_);
}

std::vector<float> LlamaEncoder::encode(Device& device, DType type, std::span<const int> ids,
                                        const LayerProgress& progress) const {
  WeightLoader loader(weights_, device, type);
  GatedRun run(device, type, embedding(loader).rows(ids), info_.width, epsilon_);
  const HalvesRotation rotation(
      device, std::ssize(ids), head_size_, [&](std::int64_t token, int pair) {
        return static_cast<double>(token) * std::pow(rotation_base_, -2.0 * pair / head_size_);
      });
  DenseAttention attention(device);
  const Tensor bias = attention.causal_bias(std::ssize(ids));
  const auto attend = [&](const Matrix& queries, const Matrix& keys, const Matrix& values) {
    rotation.apply(queries);
    rotation.apply(keys);
    attention.attend({queries, keys, values, queries, heads_, true, bias});
  };
  for (int index = 0; index < layers_; ++index) {
    progress(index, layers_);
    run.apply(load_layer(loader, index), attend, false);
  }
  progress(layers_, layers_);
  return device.download(run.state());
}

}  // namespace sparsp
