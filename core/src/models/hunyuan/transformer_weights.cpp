#include "models/hunyuan/transformer_weights.hpp"

#include "support/require.hpp"

namespace sparsp::hunyuan {
namespace {

class BlockLoader {
 public:
  BlockLoader(WeightLoader& loader, const TransformerConfig& config, DType gemm_type,
              std::string prefix)
      : loader_(loader),
        config_(config),
        width_(config.width()),
        type_(gemm_type),
        prefix_(std::move(prefix)) {}

  [[nodiscard]] Block dual() const {
    return {
        {modulation("norm1", 6), square("attn.to_q"), square("attn.to_k"), square("attn.to_v"),
         norm("q"), norm("k"), square("attn.to_out.0"),
         Mlp(loader_, prefix_ + "ff", config_, type_)},
        Stream{modulation("norm1_context", 6), square("attn.add_q_proj"), square("attn.add_k_proj"),
               square("attn.add_v_proj"), norm("added_q"), norm("added_k"),
               square("attn.to_add_out"), Mlp(loader_, prefix_ + "ff_context", config_, type_)}};
  }

  [[nodiscard]] Block single() const {
    return {{modulation("norm", 3), square("attn.to_q"), square("attn.to_k"), square("attn.to_v"),
             norm("q"), norm("k"), linear("proj_out", {width_, width_ + config_.mlp_width}),
             std::nullopt, linear("proj_mlp", {config_.mlp_width, width_})}};
  }

 private:
  [[nodiscard]] Linear linear(const char* name, const Shape& shape) const {
    return {loader_, prefix_ + name, shape, type_, loader_.type()};
  }
  [[nodiscard]] Linear square(const char* name) const { return linear(name, {width_, width_}); }
  [[nodiscard]] Linear modulation(const char* name, int rows) const {
    return {
        loader_, prefix_ + name + ".linear", {rows * width_, width_}, loader_.type(), DType::f32};
  }
  [[nodiscard]] Tensor norm(const char* name) const {
    return loader_.vector(prefix_ + "attn.norm_" + name + ".weight", config_.head_size);
  }

  WeightLoader& loader_;
  const TransformerConfig& config_;
  std::int64_t width_;
  DType type_;
  std::string prefix_;
};

}  // namespace

// The fallbacks are Diffusers'.
TransformerConfig::TransformerConfig(const Config& file)
    : TransformerSizes{file.size("num_attention_heads", 24, 1024),
                       file.size("attention_head_dim", 128)},
      dual_layers(file.size("num_layers", 20)),
      refiner_layers(file.size("num_refiner_layers", 2)),
      pooled_width(file.size("pooled_projection_dim", 768)),
      latents{file.size("in_channels", 16, 4096)},
      embeds_guidance(file.get("guidance_embeds", true)),
      rotary_sizes(file.get<std::vector<int>>("rope_axes_dim", {16, 56, 56})),
      rotary_base(file.get("rope_theta", 256.0)) {
  check(file.origin());
  file.expect("patch_size", "2");
  file.expect("patch_size_t", "1");
  file.expect("qk_norm", R"("rms_norm")");
  require(!file.has("image_condition_type") &&
              file.size("out_channels", latents.channels) == latents.channels,
          "{} describes HunyuanVideo's image-to-video model, which SparSP does not run",
          file.origin());
  const auto is_even = [&](int size) { return size > 0 && size < head_size && size % 2 == 0; };
  require(rotary_sizes.size() == 3 && std::ranges::all_of(rotary_sizes, is_even) &&
              rotary_sizes[0] + rotary_sizes[1] + rotary_sizes[2] == head_size,
          "\"rope_axes_dim\" in {} must be three even sizes that fill a head", file.origin());
  const double hidden = file.get("mlp_ratio", 4.0) * static_cast<double>(width());
  require(hidden >= 1 && hidden < 1e6, "\"mlp_ratio\" in {} gives an MLP of width {}",
          file.origin(), hidden);
  mlp_width = static_cast<int>(hidden);
  layers = dual_layers + file.size("num_single_layers", 40);
  text_width = file.size("text_embed_dim", 4096);
}

Weights::Weights(WeightLoader& loader, const TransformerConfig& sizes, DType products)
    : TransformerWeights(loader.type(), products),
      config(sizes),
      patch_in(loader, "x_embedder.proj", {sizes.width(), sizes.latents.channels, 1, 2, 2}, type,
               type, {{}, channels_last(sizes.latents.channels, 4)}),
      text_in(loader, "context_embedder.proj_in", {sizes.width(), sizes.text_width}),
      final_modulation(loader, "norm_out.linear", {2 * sizes.width(), sizes.width()}, type,
                       DType::f32),
      patch_out(loader, "proj_out", {sizes.latents.token_values(), sizes.width()}, type, DType::f32,
                {channels_last(sizes.latents.channels, 4), {}}),
      time(loader, "time_text_embed.timestep_embedder", kFrequencies, sizes.width()),
      pooled(loader, "time_text_embed.text_embedder", sizes.pooled_width, sizes.width()),
      refiner_time(loader, "context_embedder.time_text_embed.timestep_embedder", kFrequencies,
                   sizes.width()),
      refiner_text(loader, "context_embedder.time_text_embed.text_embedder", sizes.text_width,
                   sizes.width()) {
  const std::int64_t width = sizes.width();
  if (sizes.embeds_guidance)
    guidance.emplace(loader, "time_text_embed.guidance_embedder", kFrequencies, width);
  for (int index = 0; index < sizes.refiner_layers; ++index) {
    const std::string name =
        fmt::format("context_embedder.token_refiner.refiner_blocks.{}.", index);
    refiner.push_back({{loader,
                        name,
                        {"norm1", "attn.to_q", "attn.to_k", "attn.to_v", "attn.to_out.0", "norm2",
                         "ff.net.0.proj", "ff.net.2"},
                        width,
                        4 * width},
                       {loader, name + "norm_out.linear", {2 * width, width}, type, DType::f32}});
  }
  for (int index = 0; index < sizes.layers; ++index) {
    blocks.push_back(
        index < sizes.dual_layers
            ? BlockLoader(loader, sizes, products, fmt::format("transformer_blocks.{}.", index))
                  .dual()
            : BlockLoader(loader, sizes, products,
                          fmt::format("single_transformer_blocks.{}.", index - sizes.dual_layers))
                  .single());
  }
}

}  // namespace sparsp::hunyuan
