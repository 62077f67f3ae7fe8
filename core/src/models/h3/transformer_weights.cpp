#include "models/h3/transformer_weights.hpp"

#include "models/component.hpp"
#include "support/require.hpp"

namespace sparsp::h3 {
namespace {

Block load_block(WeightLoader& loader, const TransformerConfig& config, const std::string& prefix,
                 DType type) {
  const std::int64_t width = config.token_width();
  const auto linear = [&](const char* name, const Shape& shape) {
    return Linear(loader.weight(prefix + name + ".weight", shape, type));
  };
  const auto head_norm = [&](const char* name) {
    return loader.matrix(prefix + name, {config.head_size}, DType::f32);
  };
  return {.attention_norm = loader.vector(prefix + "norm1.weight", width),
          .query = linear("attn.to_q", {config.width(), width}),
          .key = linear("attn.to_k", {config.width(), width}),
          .value = linear("attn.to_v", {config.width(), width}),
          .out = linear("attn.to_out.0", {width, config.width()}),
          .query_norm = head_norm("attn.norm_q.weight"),
          .key_norm = head_norm("attn.norm_k.weight"),
          .mlp_norm = loader.vector(prefix + "norm2.weight", width),
          .mlp = {linear("ff.gate", {config.mlp_width, width}),
                  linear("ff.value", {config.mlp_width, width}),
                  linear("ff.net.2", {width, config.mlp_width})}};
}

}  // namespace

// The fallbacks are Diffusers'.
TransformerConfig::TransformerConfig(const Config& file)
    : TransformerSizes{.heads = file.size("num_attention_heads", 56, 1024),
                       .head_size = file.size("attention_head_dim", 128),
                       .layers = file.size("num_layers", 50),
                       .mlp_width = file.size("ffn_dim", 14336),
                       .text_width = file.size("text_dim", 5120),
                       .own_token_width = file.size("hidden_size", 5376),
                       .attention_matrices = 4,
                       .mlp_matrices = 3},
      refiner_layers(file.size("num_refiner_layers", 2)),
      latents{.channels = file.size("in_channels", 24, 4096),
              .audio_channels = file.size("audio_in_channels", 32, 4096)},
      frequencies(file.size("freq_dim", 256)),
      time_hidden_width(file.size("time_embed_hidden_dim", 5376)),
      time_width(file.size("time_embed_dim", 2688)),
      table_rows(file.get("adaln_table_rows", 0)),
      rotary{head_size, file.size("rope_freq_dim", 16), file.get("rope_theta", 10000.0)},
      epsilon(static_cast<float>(file.get("norm_eps", 1e-5))) {
  check(file.origin());
  file.expect("patch_size", "[1,2,2]");
  for (const char* key : {"qk_norm_eps", "final_norm_eps"})
    require(static_cast<float>(file.get(key, 1e-5)) == epsilon,
            "\"{}\" in {} must equal \"norm_eps\"", key, file.origin());
  require(6 * rotary.pairs <= head_size && rotary.pairs % 8 == 0 &&
              latents.audio_channels <= latents.token_values() && table_rows != 1 &&
              token_width() <= width(),
          "{} describes an H3 whose sizes do not fit each other", file.origin());
}

Weights::Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products)
    : TransformerWeights(loader.type(), products),
      config(sizes),
      time_type(sizes.table_rows > 0 ? DType::f32 : type),
      patch_in(loader, "proj_in", {sizes.token_width(), sizes.latents.token_values()}, type, type,
               {{}, channels_last(sizes.latents.channels, 4)}),
      audio_in(loader, "audio_proj_in", {sizes.token_width(), sizes.latents.audio_channels}),
      text_in(loader, "context_embedder", {sizes.token_width(), sizes.text_width}, type,
              DType::f32),
      final_modulation(loader, "norm_out.linear", {2 * sizes.token_width(), sizes.time_width},
                       time_type, DType::f32),
      patch_out(loader, "proj_out", {sizes.latents.token_values(), sizes.token_width()}, type,
                DType::f32, {channels_last(sizes.latents.channels, 4), {}}),
      audio_out(loader, "audio_proj_out", {sizes.latents.audio_channels, sizes.token_width()}, type,
                DType::f32),
      refined_norm(loader.vector("token_refiner.final_norm.weight", sizes.token_width())),
      final_norm(loader.vector("norm_out.norm.weight", sizes.token_width())) {
  if (sizes.table_rows > 0) {
    time_table = loader.matrix("adaln_t_table", {sizes.table_rows, sizes.time_width}, DType::f32);
  } else {
    time.emplace(loader, "time_embedder", sizes.frequencies, sizes.time_width,
                 sizes.time_hidden_width);
  }
  for (int index = 0; index < sizes.refiner_layers; ++index)
    refiner.push_back(
        load_block(loader, sizes, fmt::format("token_refiner.refiner_blocks.{}.", index), type));
  for (int index = 0; index < sizes.layers; ++index) {
    const std::string prefix = fmt::format("transformer_blocks.{}.", index);
    blocks.push_back({load_block(loader, sizes, prefix, products),
                      {loader,
                       prefix + "adaln_proj.linear",
                       {sizes.token_width() * 6 * kModalities, sizes.time_width},
                       time_type,
                       DType::f32}});
  }
}

std::optional<int> layer_of_weight(std::string name) {
  if (name.starts_with("token_refiner.") || name.starts_with("context_embedder."))
    return kBeforeSteps;
  const std::optional<int> index = take_index(name, "transformer_blocks.");
  if (!index || !name.starts_with("adaln_proj.")) return index;
  return index > 0 ? std::optional(*index - 1) : std::nullopt;
}

}  // namespace sparsp::h3
