#include "models/cogvideox/transformer_weights.hpp"

#include "support/require.hpp"

namespace sparsp::cogvideox {

// The fallbacks are Diffusers'.
TransformerConfig::TransformerConfig(const Config& file)
    : TransformerSizes{file.size("num_attention_heads", 30, 1024),
                       file.size("attention_head_dim", 64), file.size("num_layers", 30)},
      time_width(file.size("time_embed_dim", 512)),
      text_tokens(file.size("max_text_seq_length", 226, 4096)),
      latents{.channels = file.size("in_channels", 16, 4096), .frames_lead = true},
      rotates(file.get("use_rotary_positional_embeddings", false)),
      trained_rows(ceil_div(file.size("sample_height", 60), 2)),
      trained_columns(ceil_div(file.size("sample_width", 90), 2)),
      spatial_scale(file.get("spatial_interpolation_scale", 1.875)),
      temporal_scale(file.get("temporal_interpolation_scale", 1.0)),
      epsilon(static_cast<float>(file.get("norm_eps", 1e-5))) {
  check(file.origin());
  require(!file.has("patch_size_t") && !file.has("ofs_embed_dim"),
          "{} describes CogVideoX 1.5, which SparSP does not run; it runs 2b and 5b",
          file.origin());
  require(file.size("out_channels", 16) == latents.channels &&
              !file.get("use_learned_positional_embeddings", false),
          "{} describes CogVideoX's image-to-video model, which SparSP does not run",
          file.origin());
  require(text_tokens > 8, "\"max_text_seq_length\" in {} leaves no room for a prompt",
          file.origin());
  file.expect("patch_size", "2");
  file.expect("activation_fn", R"("gelu-approximate")");
  file.expect("timestep_activation_fn", R"("silu")");
  file.expect("flip_sin_to_cos", "true");
  file.expect("freq_shift", "0");
  mlp_width = static_cast<int>(4 * width());
  text_width = file.size("text_embed_dim", 4096);
}

ModulatedNorm::ModulatedNorm(WeightLoader& loader, const std::string& name,
                             const TransformerConfig& config, int vectors)
    : norm(loader, name + ".norm", config.width()),
      modulation(loader, name + ".linear", {vectors * config.width(), config.time_width},
                 loader.type(), DType::f32) {}

Block::Block(WeightLoader& loader, const std::string& name, const TransformerConfig& config,
             DType gemm_type)
    : Projections(loader, name + ".attn1", config.width(), gemm_type, gemm_type),
      attention_norm(loader, name + ".norm1", config, 6),
      mlp_norm(loader, name + ".norm2", config, 6),
      query_norm(loader, name + ".attn1.norm_q", config.head_size),
      key_norm(loader, name + ".attn1.norm_k", config.head_size),
      out(loader, name + ".attn1.to_out.0", {config.width(), config.width()}, gemm_type,
          loader.type()),
      mlp(loader, name + ".ff", config, gemm_type) {}

Weights::Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products)
    : TransformerWeights(loader.type(), products),
      config(sizes),
      patch_in(loader, "patch_embed.proj", {sizes.width(), sizes.latents.channels, 2, 2}, type,
               type, {{}, channels_last(sizes.latents.channels, 4)}),
      text_in(loader, "patch_embed.text_proj", {sizes.width(), sizes.text_width}),
      patch_out(loader, "proj_out", {sizes.latents.token_values(), sizes.width()}, type, DType::f32,
                {channels_last(sizes.latents.channels, 4), {}}),
      time(loader, "time_embedding", sizes.width(), sizes.time_width),
      final_norm(loader, "norm_final", sizes.width()),
      output_norm(loader, "norm_out", sizes, 2) {
  for (int index = 0; index < sizes.layers; ++index)
    blocks.emplace_back(loader, fmt::format("transformer_blocks.{}", index), sizes, products);
}

}  // namespace sparsp::cogvideox
