#include "models/encoders/clip.hpp"

#include <tuple>

#include "models/image_scaling.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

/// transformers 5 saves the text encoder without its prefix.
WeightSet without_text_prefix(WeightSet weights) {
  weights.rename([](std::string name) {
    remove_prefix(name, "text_model.");
    return name;
  });
  return weights;
}

/// Wan's own CLIP keeps its embeddings with an axis for the batch.
const StoredTensor& stored_table(WeightLoader& loader, const WeightSet& weights,
                                 const std::string& name, Shape shape) {
  while (shape.size() < weights.find(name).shape.size()) shape.insert(shape.begin(), 1);
  return loader.stored(name, shape);
}

}  // namespace

ClipLayers::ClipLayers(WeightSet stored, const Config& config, std::string prefix, bool is_causal)
    : weights(std::move(stored)),
      sizes{weights.origin(), config.size("hidden_size", 768),
            config.size("vocab_size", 49408, 1 << 24)},
      epsilon(static_cast<float>(config.get("layer_norm_eps", 1e-5))),
      prefix_(std::move(prefix)),
      layers_(config.size("num_hidden_layers", 12)) {
  const bool is_exact = config.get<std::string>("hidden_act", "") == "gelu";
  if (!is_exact) config.expect("hidden_act", R"("quick_gelu")");
  shape_ = {config.size("num_attention_heads", 12), config.size("intermediate_size", 3072),
            is_exact ? kernels::Operation::exact_gelu : kernels::Operation::quick_gelu, epsilon,
            is_causal};
  require(sizes.width % shape_.heads == 0, "the heads in {} do not divide its width",
          config.origin());
}

PlainBlock ClipLayers::load_layer(WeightLoader& loader, int index) const {
  return {loader,
          fmt::format("{}encoder.layers.{}.", prefix_, index),
          {"layer_norm1", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
           "self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"},
          sizes.width,
          shape_.mlp_width};
}

const StoredTensor& ClipLayers::positions(WeightLoader& loader, int count) const {
  return stored_table(loader, weights, prefix_ + "embeddings.position_embedding.weight",
                      {count, sizes.width});
}

void ClipLayers::finish_checking(WeightLoader& checker) {
  for (int index = 0; index < layers_; ++index) std::ignore = load_layer(checker, index);
  checker.require_all_used({"position_ids", "post_layernorm.", "_projection", "logit_scale"});
  sizes.parameters = checker.parameters();
}

void ClipLayers::run(WeightLoader& loader, Device& device, const Matrix& state,
                     int skipped_layers) const {
  PlainSequence sequence(device, state, shape_);
  for (int index = 0; index < layers_ - skipped_layers; ++index) {
    const PlainBlock block = load_layer(loader, index);
    sequence.apply(block);
    device.synchronize();
  }
  device.synchronize();
}

ClipTextEncoder::ClipTextEncoder(const Component& files)
    : ClipLayers(without_text_prefix(files.weights), files.config, "", true),
      most_tokens_(files.config.size("max_position_embeddings", 77)) {
  require(most_tokens_ > 8, "\"max_position_embeddings\" in {} leaves no room for a prompt",
          files.config.origin());
  WeightLoader checker(weights);
  std::ignore = embedding(checker);
  std::ignore = positions(checker, most_tokens_);
  std::ignore = NormWeights(checker, "final_layer_norm", sizes.width);
  finish_checking(checker);
}

const StoredTensor& ClipTextEncoder::embedding(WeightLoader& loader) const {
  return loader.stored("embeddings.token_embedding.weight", {sizes.vocabulary_size, sizes.width});
}

std::vector<float> ClipTextEncoder::pool(Device& device, std::span<const int> ids) const {
  WeightLoader loader(weights, device, DType::f32);
  // No token sees a later one.
  std::vector<float> rows =
      embedding(loader).rows({ids.begin(), std::ranges::max_element(ids) + 1});
  std::ranges::transform(rows, positions(loader, most_tokens_).floats(), rows.begin(), std::plus());
  const Tensor state = device.upload(rows, sizes.width, DType::f32);
  run(loader, device, state, 0);
  const NormWeights norm(loader, "final_layer_norm", sizes.width);
  const Matrix last = state.row_range(state.rows - 1, 1);
  return device.download(norm.apply(device, last, last, epsilon));
}

struct ClipImageEncoder::Entrance {
  Entrance(const ClipImageEncoder& model, WeightLoader& loader)
      : patches(loader.matrix("vision_model.embeddings.patch_embedding.weight",
                              {model.sizes.width, 3, model.patch_, model.patch_}, DType::f32,
                              {{}, channels_last(3, model.patch_ * model.patch_)})),
        first_token(stored_table(loader, model.weights, "vision_model.embeddings.class_embedding",
                                 {model.sizes.width})),
        positions(model.positions(loader,
                                  1 + (model.side_ / model.patch_) * (model.side_ / model.patch_))),
        norm(loader, "vision_model.pre_layrnorm", model.sizes.width) {}

  Tensor patches;
  StoredTensor first_token, positions;
  NormWeights norm;
};

ClipImageEncoder::ClipImageEncoder(const Component& files, const Config& preprocessing)
    : ClipLayers(files.weights, files.config, "vision_model.", false),
      side_(files.config.size("image_size", 224, 1024)),
      patch_(files.config.size("patch_size", 32, side_)),
      mean_(preprocessing.get<std::vector<float>>("image_mean",
                                                  {0.48145466F, 0.4578275F, 0.40821073F})),
      deviation_(preprocessing.get<std::vector<float>>("image_std",
                                                       {0.26862954F, 0.26130258F, 0.27577711F})) {
  preprocessing.expect("do_center_crop", "false");
  preprocessing.expect("resample", "3");
  require(mean_.size() == 3 && deviation_.size() == 3,
          "\"image_mean\" and \"image_std\" in {} need 3 values each", preprocessing.origin());
  WeightLoader checker(weights);
  std::ignore = Entrance(*this, checker);
  finish_checking(checker);
}

std::vector<float> ClipImageEncoder::encode(Device& device, const Image& image,
                                            const std::function<void()>& check_cancelled) const {
  const Image square = scale_image(image, side_, side_, ScalingFilter::bicubic);
  const int across = side_ / patch_;
  std::vector<float> patches;
  for (int patch = 0; patch < across * across; ++patch) {
    for (int i = 0; i < 3 * patch_ * patch_; ++i) {
      const int row = patch / across * patch_ + i / 3 / patch_;
      const int column = patch % across * patch_ + i / 3 % patch_;
      const float level = square.rgb[3 * (row * side_ + column) + i % 3];
      patches.push_back((level / 255 - mean_[i % 3]) / deviation_[i % 3]);
    }
  }
  WeightLoader loader(weights, device, DType::f32, check_cancelled);
  const Entrance entrance(*this, loader);
  std::vector<float> rows = entrance.positions.floats();
  std::ranges::transform(rows, entrance.first_token.floats(), rows.begin(), std::plus());
  const Tensor state = device.upload(rows, sizes.width, DType::f32);
  const Tensor input = device.upload(patches, entrance.patches.columns, DType::f32);
  device.kernels().matmul({.input = input,
                           .weight = entrance.patches,
                           .output = state.row_range(1, input.rows),
                           .accumulate = true});
  run(loader, device, entrance.norm.apply(device, state, state, epsilon), 1);
  return device.download(state);
}

}  // namespace sparsp
