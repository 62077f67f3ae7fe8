#include "models/wan/transformer_weights.hpp"

#include "support/require.hpp"

namespace sparsp::wan {

// The fallbacks are Diffusers'.
TransformerConfig::TransformerConfig(const Config& file)
    : TransformerSizes{file.size("num_attention_heads", 40, 1024),
                       file.size("attention_head_dim", 128), file.size("num_layers", 40),
                       file.size("ffn_dim", 13824), file.size("text_dim", 4096)},
      frequencies(file.size("freq_dim", 256)),
      input_channels(file.size("in_channels", 16, 4096)),
      latents{file.size("out_channels", input_channels, 4096)},
      image_width(file.has("image_dim") ? file.size("image_dim", 1) : 0),
      image_positions(file.has("pos_embed_seq_len") ? file.size("pos_embed_seq_len", 1) : 0),
      longest_side(file.size("rope_max_seq_len", 1024)),
      epsilon(static_cast<float>(file.get("eps", 1e-6))) {
  check(file.origin());
  file.expect("patch_size", "[1, 2, 2]");
  file.expect("cross_attn_norm", "true");
  file.expect("qk_norm", R"("rms_norm_across_heads")");
  require(frequencies % 2 == 0, "\"freq_dim\" in {} must be even", file.origin());
}

AttentionWeights::AttentionWeights(WeightLoader& loader, const std::string& name,
                                   std::int64_t width, DType gemm_type, DType key_type)
    : Projections(loader, name, width, gemm_type, key_type),
      out(loader, name + ".to_out.0", {width, width}, gemm_type, loader.type()),
      query_norm(loader.vector(name + ".norm_q.weight", width)),
      key_norm(loader.vector(name + ".norm_k.weight", width)) {}

BlockWeights::BlockWeights(WeightLoader& loader, const std::string& name,
                           const TransformerConfig& config, DType gemm_type)
    : modulation(loader.matrix(name + ".scale_shift_table", {1, kModulations, config.width()},
                               DType::f32)),
      self(loader, name + ".attn1", config.width(), gemm_type, gemm_type),
      cross(loader, name + ".attn2", config.width(), gemm_type, loader.type()),
      cross_norm(loader, name + ".norm2", config.width()),
      mlp(loader, name + ".ffn", config, gemm_type) {
  if (config.image_width == 0) return;
  const Shape square{config.width(), config.width()};
  image = {{loader, name + ".attn2.add_k_proj", square},
           {loader, name + ".attn2.add_v_proj", square},
           loader.vector(name + ".attn2.norm_added_k.weight", config.width())};
}

ImageEmbedder::ImageEmbedder(WeightLoader& loader, const std::string& name, std::int64_t inputs,
                             std::int64_t outputs)
    : first_norm(loader, name + ".norm1", inputs),
      in(loader, name + ".ff.net.0.proj", {inputs, inputs}),
      out(loader, name + ".ff.net.2", {outputs, inputs}),
      last_norm(loader, name + ".norm2", outputs) {}

Weights::Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products)
    : TransformerWeights(loader.type(), products),
      config(sizes),
      patch_in(loader, "patch_embedding", {sizes.width(), sizes.input_channels, 1, 2, 2}, type,
               type, {{}, channels_last(sizes.input_channels, 4)}),
      time(loader, "condition_embedder.time_embedder", sizes.frequencies, sizes.width()),
      time_projection(loader, "condition_embedder.time_proj",
                      {kModulations * sizes.width(), sizes.width()}, type, DType::f32),
      text_in(loader, "condition_embedder.text_embedder.linear_1",
              {sizes.width(), sizes.text_width}),
      text_out(loader, "condition_embedder.text_embedder.linear_2", {sizes.width(), sizes.width()}),
      patch_out(loader, "proj_out", {sizes.latents.token_values(), sizes.width()}, type,
                DType::f32),
      final_modulation(loader.matrix("scale_shift_table", {1, 2, sizes.width()}, DType::f32)) {
  if (sizes.image_width > 0)
    image.emplace(loader, "condition_embedder.image_embedder", sizes.image_width, sizes.width());
  if (image && sizes.image_positions > 0)
    image->positions = loader.matrix("condition_embedder.image_embedder.pos_embed",
                                     {1, sizes.image_positions, sizes.image_width}, type);
  for (int index = 0; index < sizes.layers; ++index)
    blocks.emplace_back(loader, fmt::format("blocks.{}", index), sizes, products);
}

}  // namespace sparsp::wan
