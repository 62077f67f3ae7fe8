#include "models/encoders/t5.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "support/require.hpp"

namespace sparsp {

T5Encoder::T5Encoder(Component files) : weights_(std::move(files.weights)) {
  const Config& config = files.config;
  const auto kind = config.get<std::string>("model_type", "umt5");
  require(kind == "umt5" || kind == "t5" || kind == "mt5",
          "{} describes a {} model; the text encoder must be UMT5 or T5", config.origin(), kind);
  config.expect("feed_forward_proj", R"("gated-gelu")");
  has_bias_per_layer_ = kind == "umt5";
  width_ = config.size("d_model", 512);
  layers_ = config.size("num_layers", 8);
  heads_ = config.size("num_heads", 6);
  head_size_ = config.size("d_kv", 64);
  hidden_width_ = config.size("d_ff", 1024);
  vocabulary_size_ = config.size("vocab_size", 250112, 1 << 24);
  buckets_ = config.size("relative_attention_num_buckets", 32);
  far_distance_ = config.size("relative_attention_max_distance", 128);
  epsilon_ = static_cast<float>(config.get("layer_norm_epsilon", 1e-6));
  require(buckets_ >= 4 && far_distance_ > buckets_ / 4,
          "{} has {} position buckets for distances up to {}, which cannot work", config.origin(),
          buckets_, far_distance_);

  WeightLoader checker(weights_);
  std::ignore = embedding(checker);
  for (int index = 0; index < layers_; ++index) {
    std::ignore = load_layer(checker, index);
    std::ignore = position_bias(checker, index);
  }
  std::ignore = final_norm(checker);
  checker.require_all_used(
      {"encoder.embed_tokens.", "decoder.", "lm_head.", "spiece_model", "logit_scale"});
  info_ = {weights_.origin(), width_, vocabulary_size_, checker.parameters()};
}

GatedLayer T5Encoder::load_layer(WeightLoader& loader, int index) const {
  const auto load = [&](const char* name, const Shape& shape) {
    return loader.matrix(fmt::format("encoder.block.{}.layer.{}.weight", index, name), shape,
                         shape.size() == 1 ? DType::f32 : loader.type());
  };
  const std::int64_t inner = std::int64_t{heads_} * head_size_;
  return {load("0.layer_norm", {width_}),
          load("0.SelfAttention.q", {inner, width_}),
          load("0.SelfAttention.k", {inner, width_}),
          load("0.SelfAttention.v", {inner, width_}),
          load("0.SelfAttention.o", {width_, inner}),
          load("1.layer_norm", {width_}),
          load("1.DenseReluDense.wi_0", {hidden_width_, width_}),
          load("1.DenseReluDense.wi_1", {hidden_width_, width_}),
          load("1.DenseReluDense.wo", {width_, hidden_width_})};
}

const StoredTensor& T5Encoder::position_bias(WeightLoader& loader, int index) const {
  return loader.stored(
      fmt::format("encoder.block.{}.layer.0.SelfAttention.relative_attention_bias.weight",
                  has_bias_per_layer_ ? index : 0),
      {buckets_, heads_});
}

const StoredTensor& T5Encoder::embedding(WeightLoader& loader) const {
  const std::string tied_name = "encoder.embed_tokens.weight";
  const auto& tensors = weights_.tensors();
  const bool is_renamed = !tensors.contains("shared.weight") && tensors.contains(tied_name);
  return loader.stored(is_renamed ? tied_name : "shared.weight", {vocabulary_size_, width_});
}

Tensor T5Encoder::final_norm(WeightLoader& loader) const {
  return loader.matrix("encoder.final_layer_norm.weight", {width_}, DType::f32);
}

// Half of the buckets look each way: one for each near distance, then ever wider ones.
int T5Encoder::bucket_of(int distance) const {
  const int each_way = buckets_ / 2;
  const int near = each_way / 2;
  int bucket = std::abs(distance);
  if (bucket >= near) {
    const double share = std::log(1.0 * bucket / near) / std::log(1.0 * far_distance_ / near);
    bucket = std::min(near + static_cast<int>(share * (each_way - near) + 1e-9), each_way - 1);
  }
  return bucket + (distance > 0 ? each_way : 0);
}

/// [head][key - query + longest - 1]
std::vector<float> T5Encoder::bias_by_distance(const StoredTensor& by_bucket, int longest) const {
  const std::vector<float> table = by_bucket.floats();
  std::vector<float> values;
  for (int head = 0; head < heads_; ++head) {
    for (int distance = 1 - longest; distance < longest; ++distance)
      values.push_back(table[bucket_of(distance) * heads_ + head]);
  }
  return values;
}

// All prompts' tokens are the rows of one matrix, so that each weight travels once.
std::vector<Conditioning> T5Encoder::encode(Device& device, DType type,
                                            std::span<const PromptTokens> prompts,
                                            const LayerProgress& progress) const {
  std::vector<int> ids;
  std::vector<Rows> ranges;
  int longest = 0;
  for (const PromptTokens& prompt : prompts) {
    ranges.push_back({std::ssize(ids), std::ssize(prompt.ids)});
    ids.insert(ids.end(), prompt.ids.begin(), prompt.ids.end());
    longest = std::max(longest, count_of(prompt.ids));
  }
  WeightLoader loader(weights_, device, type);
  GatedRun run(device, type, embedding(loader).rows(ids), width_, epsilon_);
  DenseAttention attention(device);
  for (int index = 0; index < layers_; ++index) {
    progress(index, layers_);
    const Tensor bias = device.upload(bias_by_distance(position_bias(loader, index), longest),
                                      2 * longest - 1, DType::f32);
    const auto attend = [&](const Matrix& queries, const Matrix& keys, const Matrix& values) {
      for (const Rows rows : ranges)
        attention.attend({rows.of(queries), rows.of(keys), rows.of(values), rows.of(queries),
                          heads_, false, bias});
    };
    run.apply(load_layer(loader, index), attend, true);
  }
  const Tensor norm = final_norm(loader);
  const Matrix states = run.normalize(norm);
  std::vector<Conditioning> encoded;
  encoded.reserve(ranges.size());
  for (const Rows rows : ranges) encoded.push_back({device.download(rows.of(states))});
  progress(layers_, layers_);
  return encoded;
}

}  // namespace sparsp
