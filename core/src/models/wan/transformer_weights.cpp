#include "models/wan/transformer_weights.hpp"

#include "support/require.hpp"

namespace sparsp::wan {
namespace {

constexpr DType kExact = DType::f32;

/// Scales are the second of each three rows. With the 1 added, they serve as a norm's weight.
Tensor load_modulation(WeightLoader& loader, const std::string& name, int rows,
                       std::int64_t width) {
  return loader.matrix(name, {1, rows, width}, kExact, [=](std::vector<float> table) {
    for (std::int64_t i = 0; i < std::ssize(table); ++i) table[i] += i / width % 3 == 1 ? 1 : 0;
    return table;
  });
}

}  // namespace

TransformerConfig::TransformerConfig(const Config& file) {
  heads = file.size("num_attention_heads", heads, 1024);
  head_size = file.size("attention_head_dim", head_size);
  layers = file.size("num_layers", layers);
  mlp_width = file.size("ffn_dim", mlp_width);
  text_width = file.size("text_dim", text_width);
  frequencies = file.size("freq_dim", frequencies);
  channels = file.size("in_channels", channels, 4096);
  longest_side = file.size("rope_max_seq_len", longest_side);
  epsilon = static_cast<float>(file.get("eps", double{epsilon}));
  file.expect("patch_size", "[1, 2, 2]");
  file.expect("cross_attn_norm", "true");
  file.expect("qk_norm", R"("rms_norm_across_heads")");
  require(head_size == 64 || head_size == 128,
          "\"attention_head_dim\" in {} is {}; the attention kernels take 64 or 128", file.origin(),
          head_size);
  require(frequencies % 2 == 0, "\"freq_dim\" in {} must be even", file.origin());
  require(!file.has("image_dim") && file.size("out_channels", channels) == channels,
          "{} describes an image-to-video model; SparSP runs Wan2.1 text-to-video", file.origin());
}

AttentionWeights::AttentionWeights(WeightLoader& loader, const std::string& name,
                                   std::int64_t width, DType product_type, DType key_type)
    : query(loader, name + ".to_q", {width, width}, product_type, loader.type()),
      key(loader, name + ".to_k", {width, width}, key_type, loader.type()),
      value(loader, name + ".to_v", {width, width}, key_type, loader.type()),
      out(loader, name + ".to_out.0", {width, width}, product_type, loader.type()),
      query_norm(loader.matrix(name + ".norm_q.weight", {width}, kExact)),
      key_norm(loader.matrix(name + ".norm_k.weight", {width}, kExact)) {}

BlockWeights::BlockWeights(WeightLoader& loader, const std::string& name,
                           const TransformerConfig& config, DType product_type)
    : modulation(
          load_modulation(loader, name + ".scale_shift_table", kModulations, config.width())),
      self(loader, name + ".attn1", config.width(), product_type, product_type),
      cross(loader, name + ".attn2", config.width(), product_type, loader.type()),
      cross_norm_weight(loader.matrix(name + ".norm2.weight", {config.width()}, kExact)),
      cross_norm_bias(loader.matrix(name + ".norm2.bias", {config.width()}, kExact)),
      mlp_in(loader, name + ".ffn.net.0.proj", {config.mlp_width, config.width()}, product_type,
             loader.type()),
      mlp_out(loader, name + ".ffn.net.2", {config.width(), config.mlp_width}, product_type,
              loader.type()) {}

TransformerWeights::TransformerWeights(WeightLoader& loader, const TransformerConfig& sizes,
                                       DType product_type)
    : config(sizes),
      patch_in(loader, "patch_embedding",
               {sizes.width(), sizes.channels, sizes.patch[0], sizes.patch[1], sizes.patch[2]},
               loader.type(), loader.type(), channels_last(sizes.channels, volume_of(sizes.patch))),
      time_in(loader, "condition_embedder.time_embedder.linear_1",
              {sizes.width(), sizes.frequencies}, kExact, kExact),
      time_out(loader, "condition_embedder.time_embedder.linear_2", {sizes.width(), sizes.width()},
               kExact, kExact),
      time_projection(loader, "condition_embedder.time_proj",
                      {kModulations * sizes.width(), sizes.width()}, loader.type(), kExact),
      text_in(loader, "condition_embedder.text_embedder.linear_1",
              {sizes.width(), sizes.text_width}),
      text_out(loader, "condition_embedder.text_embedder.linear_2", {sizes.width(), sizes.width()}),
      patch_out(loader, "proj_out", {sizes.patch_values(), sizes.width()}, loader.type(), kExact),
      final_modulation(load_modulation(loader, "scale_shift_table", 2, sizes.width())) {
  require(product_type != DType::f8 || sizes.mlp_width % 16 == 0,
          "fp8 needs an \"ffn_dim\" that is a multiple of 16, not {}", sizes.mlp_width);
  for (int index = 0; index < sizes.layers; ++index) {
    blocks.emplace_back(loader, fmt::format("blocks.{}", index), sizes, product_type);
  }
}

}  // namespace sparsp::wan
