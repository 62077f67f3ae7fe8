#include "models/t5_encoder.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "support/config.hpp"
#include "support/numbers.hpp"
#include "support/require.hpp"

namespace sparsp {

using kernels::Operation;

struct T5Encoder::Layer {
  Layer(const T5Encoder& model, WeightLoader& loader, int index) {
    const std::string block = fmt::format("encoder.block.{}.layer.", index);
    const auto load = [&](const char* name, const Shape& shape) {
      return loader.matrix(block + name + ".weight", shape,
                           shape.size() == 1 ? DType::f32 : loader.type());
    };
    const std::int64_t width = model.width_;
    const std::int64_t inner = std::int64_t{model.heads_} * model.head_size_;
    attention_norm = load("0.layer_norm", {width});
    query = load("0.SelfAttention.q", {inner, width});
    key = load("0.SelfAttention.k", {inner, width});
    value = load("0.SelfAttention.v", {inner, width});
    out = load("0.SelfAttention.o", {width, inner});
    mlp_norm = load("1.layer_norm", {width});
    gate = load("1.DenseReluDense.wi_0", {model.hidden_width_, width});
    up = load("1.DenseReluDense.wi_1", {model.hidden_width_, width});
    down = load("1.DenseReluDense.wo", {width, model.hidden_width_});
    position_bias = &loader.stored(
        fmt::format("encoder.block.{}.layer.0.SelfAttention.relative_attention_bias.weight",
                    model.has_bias_per_layer_ ? index : 0),
        {model.buckets_, model.heads_});
  }

  Tensor attention_norm, query, key, value, out, mlp_norm, gate, up, down;
  const StoredTensor* position_bias;
};

/// All prompts' tokens as the rows of one matrix. The residual stream stays in fp32.
class T5Encoder::Run {
 public:
  Run(const T5Encoder& model, Device& device, DType type,
      const std::vector<std::vector<int>>& prompts, const StoredTensor& embedding)
      : model_(model), device_(device), ops_(device.kernels()) {
    std::vector<float> rows;
    for (const std::vector<int>& ids : prompts) {
      lengths_.push_back(count_of(ids));
      for (const std::int64_t id : ids) {
        rows.resize(rows.size() + model.width_);
        embedding.read(id * model.width_, model.width_, DType::f32, &*(rows.end() - model.width_));
      }
    }
    longest_ = std::ranges::max(lengths_);
    state_ = device.upload(rows, model.width_, DType::f32);
    exact_ = device.tensor(DType::f32, state_.rows, model.width_);
    normed_ = device.tensor(type, state_.rows, model.width_);
    for (Tensor* part : {&query_, &key_, &value_}) {
      *part = device.tensor(type, state_.rows, std::int64_t{model.heads_} * model.head_size_);
    }
    for (Tensor* part : {&gate_, &up_})
      *part = device.tensor(type, state_.rows, model.hidden_width_);
    logits_ = device.tensor(DType::f32, longest_, longest_ * model.heads_);
    weights_ = device.tensor(type, longest_, longest_ * model.heads_);
  }

  void apply(const Layer& layer) {
    const Tensor bias = bias_by_distance(layer);
    normalize(layer.attention_norm);
    ops_.matmul({normed_, layer.query, query_});
    ops_.matmul({normed_, layer.key, key_});
    ops_.matmul({normed_, layer.value, value_});
    std::int64_t first = 0;
    for (const int length : lengths_) attend(std::exchange(first, first + length), length, bias);
    ops_.matmul({.input = query_, .weight = layer.out, .output = state_, .accumulate = true});
    normalize(layer.mlp_norm);
    ops_.matmul({.input = normed_, .weight = layer.gate, .output = gate_, .gelu = true});
    ops_.matmul({normed_, layer.up, up_});
    ops_.elementwise({Operation::multiply, gate_, up_, gate_});
    ops_.matmul({.input = gate_, .weight = layer.down, .output = state_, .accumulate = true});
    device_.synchronize();  // the layer's weights are about to be freed
  }

  std::vector<std::vector<float>> finish(const Tensor& norm) {
    normalize(norm);
    std::vector<std::vector<float>> states;
    states.reserve(lengths_.size());
    std::int64_t first = 0;
    for (const int length : lengths_) {
      states.push_back(
          device_.download(exact_.row_range(std::exchange(first, first + length), length)));
    }
    return states;
  }

 private:
  void normalize(const Tensor& weight) {
    ops_.normalize({state_, exact_, weight.floats(), nullptr, model_.epsilon_});
    ops_.elementwise({Operation::copy, exact_, {}, normed_});
  }

  /// [head][key - query + longest - 1]
  [[nodiscard]] Tensor bias_by_distance(const Layer& layer) const {
    const std::vector<float> table = layer.position_bias->floats();
    std::vector<float> values;
    for (int head = 0; head < model_.heads_; ++head) {
      for (std::int64_t distance = 1 - longest_; distance < longest_; ++distance) {
        values.push_back(
            table[model_.bucket_of(static_cast<int>(distance)) * model_.heads_ + head]);
      }
    }
    return device_.upload(values, 2 * longest_ - 1, DType::f32);
  }

  /// T5 does not scale its logits. The result replaces the queries.
  void attend(std::int64_t first, std::int64_t length, const Tensor& bias) {
    const auto first_head = [&](const Tensor& rows) {
      return rows.row_range(first, length).column_range(0, model_.head_size_);
    };
    const auto square = [&](const Tensor& all, int head) {
      return all.reshaped(length, length * model_.heads_).column_range(head * length, length);
    };
    ops_.matmul({.input = first_head(query_),
                 .weight = first_head(key_),
                 .output = square(logits_, 0),
                 .repeats = model_.heads_});
    for (int head = 0; head < model_.heads_; ++head) {
      ops_.softmax({square(logits_, head), square(weights_, head),
                    static_cast<const float*>(bias.at(head, longest_ - 1))});
    }
    ops_.matmul({.input = square(weights_, 0),
                 .weight = first_head(value_),
                 .output = first_head(query_),
                 .weight_is_transposed = true,
                 .repeats = model_.heads_});
  }

  const T5Encoder& model_;
  Device& device_;
  kernels::Kernels& ops_;
  std::vector<int> lengths_;
  std::int64_t longest_ = 0;
  Tensor state_, exact_, normed_, query_, key_, value_, gate_, up_, logits_, weights_;
};

T5Encoder::T5Encoder(const std::filesystem::path& folder) : checkpoint_(folder) {
  const Config config(folder / "config.json");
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

  WeightLoader checker(checkpoint_);
  std::ignore = embedding(checker);
  for (int index = 0; index < layers_; ++index) std::ignore = Layer(*this, checker, index);
  std::ignore = final_norm(checker);
  parameters_ = checker.require_all_used({"encoder.embed_tokens.", "decoder.", "lm_head."});
}

const StoredTensor& T5Encoder::embedding(WeightLoader& loader) const {
  const std::string tied_name = "encoder.embed_tokens.weight";
  const auto& tensors = checkpoint_.tensors();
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

std::vector<std::vector<float>> T5Encoder::encode(Device& device, DType type,
                                                  const std::vector<std::vector<int>>& prompts,
                                                  const std::function<void(int)>& on_layer) const {
  WeightLoader loader(checkpoint_, device, type);
  Run run(*this, device, type, prompts, embedding(loader));
  for (int index = 0; index < layers_; ++index) {
    run.apply(Layer(*this, loader, index));
    on_layer(index + 1);
  }
  return run.finish(final_norm(loader));
}

}  // namespace sparsp
