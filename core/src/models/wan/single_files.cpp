#include "models/wan/single_files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/strings.hpp"

namespace sparsp::wan {
namespace {

constexpr int kHeadSize = 128;  // no tensor shows it, and every release has this one

std::string respell_transformer(std::string name, bool to_original) {
  const std::string layer = take_number(name, "blocks.");
  if (layer.empty()) {
    return respell(name,
                   {{"text_embedding.0.", "condition_embedder.text_embedder.linear_1."},
                    {"text_embedding.2.", "condition_embedder.text_embedder.linear_2."},
                    {"time_embedding.0.", "condition_embedder.time_embedder.linear_1."},
                    {"time_embedding.2.", "condition_embedder.time_embedder.linear_2."},
                    {"time_projection.1.", "condition_embedder.time_proj."},
                    {"img_emb.proj.0.", "condition_embedder.image_embedder.norm1."},
                    {"img_emb.proj.1.", "condition_embedder.image_embedder.ff.net.0.proj."},
                    {"img_emb.proj.3.", "condition_embedder.image_embedder.ff.net.2."},
                    {"img_emb.proj.4.", "condition_embedder.image_embedder.norm2."},
                    {"img_emb.emb_pos", "condition_embedder.image_embedder.pos_embed"},
                    {"head.modulation", "scale_shift_table"},
                    {"head.head.", "proj_out."}},
                   to_original);
  }
  return "blocks." + layer +
         respell(name,
                 {{"modulation", "scale_shift_table"},
                  {"norm3.", "norm2."},
                  {"ffn.0.", "ffn.net.0.proj."},
                  {"ffn.2.", "ffn.net.2."},
                  {"self_attn.o.", "attn1.to_out.0."},
                  {"self_attn.norm_", "attn1.norm_"},
                  {"self_attn.", "attn1.to_"},
                  {"cross_attn.o.", "attn2.to_out.0."},
                  {"cross_attn.k_img.", "attn2.add_k_proj."},
                  {"cross_attn.v_img.", "attn2.add_v_proj."},
                  {"cross_attn.norm_k_img.", "attn2.norm_added_k."},
                  {"cross_attn.norm_", "attn2.norm_"},
                  {"cross_attn.", "attn2.to_"}},
                 to_original);
}

std::string respell_vae_block(const std::string& name) {
  return respell(name, {{"residual.0.", "norm1."},
                        {"residual.2.", "conv1."},
                        {"residual.3.", "norm2."},
                        {"residual.6.", "conv2."},
                        {"shortcut.", "conv_shortcut."}});
}

/// Wan2.1 numbers the decoder's blocks through all levels, with `per_level` parts in each.
std::string respell_vae_half(std::string name, int per_level) {
  if (const std::string part = take_number(name, "middle."); !part.empty())
    return "mid_block." +
           respell(part, {{"0.", "resnets.0."}, {"1.", "attentions.0."}, {"2.", "resnets.1."}}) +
           respell_vae_block(name);
  const char* way = name.starts_with("up") ? "up" : "down";
  const std::string list = fmt::format("{}samples.", way);
  std::string level = take_number(name, list);
  if (level.empty())
    return respell(name,
                   {{"conv1.", "conv_in."}, {"head.0.", "norm_out."}, {"head.2.", "conv_out."}});
  std::string block = take_number(name, list);
  const bool is_resampler = name.starts_with("resample.") || name.starts_with("time_conv.");
  if (!block.empty()) {
    block = is_resampler ? fmt::format("{}sampler.", way) : "resnets." + block;
  } else if (list == "upsamples.") {
    const int index = parse_number<int>(level.substr(0, level.size() - 1)).value_or(0);
    level = fmt::format("{}.", index / per_level);
    block = is_resampler ? "upsamplers.0." : fmt::format("resnets.{}.", index % per_level);
  }
  return fmt::format("{}_blocks.{}{}{}", way, level, block, respell_vae_block(name));
}

std::optional<WeightSet> vae_weights_in(const WeightSet& file) {
  if (auto weights = file.part_around("decoder.mid_block.attentions.0.norm.gamma")) return weights;
  std::optional<WeightSet> weights = file.part_around("decoder.middle.1.norm.gamma");
  if (!weights) return weights;
  weights->rename([per_level = count_numbered(*weights, "decoder.upsamples.", ".residual.0.gamma") +
                               1](std::string name) {
    for (const char* half : {"encoder.", "decoder."}) {
      if (remove_prefix(name, half)) return half + respell_vae_half(name, per_level);
    }
    return respell(name, {{"conv1.", "quant_conv."}, {"conv2.", "post_quant_conv."}});
  });
  return weights;
}

}  // namespace

std::string original_transformer_name(const std::string& name) {
  return respell_transformer(name, true);
}

std::optional<Component> find_transformer(const WeightSet& file) {
  std::optional<WeightSet> weights = file.part_around("condition_embedder.time_proj.bias");
  if (!weights) {
    weights = file.part_around("head.modulation");
    if (weights)
      weights->rename([](const std::string& name) { return respell_transformer(name, false); });
  }
  if (!weights || !weights->has("patch_embedding.weight")) return std::nullopt;
  const auto size = [&](const char* name, int axis) { return size_along(*weights, name, axis); };
  const std::int64_t width = size("patch_embedding.bias", -1);
  const char* image_norm = "condition_embedder.image_embedder.norm1.weight";
  const char* positions = "condition_embedder.image_embedder.pos_embed";
  const std::string text = fmt::format(
      R"({{"num_attention_heads": {}, "num_layers": {}, "ffn_dim": {}, "text_dim": {}, "freq_dim": {}, )"
      R"("in_channels": {}, "out_channels": {}, "image_dim": {}, "pos_embed_seq_len": {}}})",
      std::max<std::int64_t>(width / kHeadSize, 1),
      count_numbered(*weights, "blocks.", ".scale_shift_table"),
      size("blocks.0.ffn.net.0.proj.bias", -1),
      size("condition_embedder.text_embedder.linear_1.weight", -1),
      size("condition_embedder.time_embedder.linear_1.weight", -1),
      element_count(weights->find("patch_embedding.weight").shape) / width / 4,
      size("proj_out.bias", -1) / 4,
      weights->has(image_norm) ? std::to_string(size(image_norm, -1)) : "null",
      weights->has(positions) ? std::to_string(size(positions, -2)) : "null");
  return Component{*weights, Config::of(text, file.origin())};
}

std::optional<Component> find_vae(const WeightSet& file) {
  const std::optional<WeightSet> weights = vae_weights_in(file);
  if (!weights) return std::nullopt;
  const auto outputs = [&](const std::string& layer) {
    return size_along(*weights, layer + ".bias", -1);
  };
  const bool is_residual = weights->has("decoder.up_blocks.0.upsampler.resample.1.bias");
  const int levels = count_numbered(*weights, "decoder.up_blocks.", ".resnets.0.conv2.bias");
  const auto width_at = [&](int level) {
    return outputs(fmt::format("decoder.up_blocks.{}.resnets.0.conv2", level));
  };
  std::vector<std::int64_t> multiples;
  std::vector<std::string> halves_time;
  for (int level = levels - 1; level >= 0; --level) {
    multiples.push_back(width_at(level) / width_at(levels - 1));
    const std::string time = fmt::format("decoder.up_blocks.{}.{}.time_conv.bias", level,
                                         is_residual ? "upsampler" : "upsamplers.0");
    if (level + 1 < levels) halves_time.emplace_back(weights->has(time) ? "true" : "false");
  }
  const std::string text = fmt::format(
      R"({{"z_dim": {}, "num_res_blocks": {}, "base_dim": {}, "decoder_base_dim": {}, "dim_mult": [{}], )"
      R"("temperal_downsample": [{}], "is_residual": {}, "patch_size": {}}})",
      outputs("post_quant_conv"),
      count_numbered(*weights, "decoder.up_blocks.0.resnets.", ".conv2.bias") - 1,
      weights->has("encoder.conv_in.bias") ? outputs("encoder.conv_in") : 1, width_at(levels - 1),
      fmt::join(multiples, ","), fmt::join(halves_time, ","), is_residual,
      outputs("decoder.conv_out") == 3 ? 1 : 2);
  return Component{*weights, Config::of(text, file.origin())};
}

std::string unsupported_variant(const Component& transformer) {
  for (const auto& [sign, name] : {std::pair("vace_", "VACE"),
                                   {"audio_", "speech-to-video"},
                                   {"face_adapter", "Animate"},
                                   {"control_adapter", "camera control"},
                                   {"ref_conv", "Fun Control"}}) {
    for (const auto& entry : transformer.weights.tensors()) {
      if (entry.first.find(sign) != std::string::npos) return name;
    }
  }
  return {};
}

std::string describe_transformer(const Component& transformer) {
  if (const std::string variant = unsupported_variant(transformer); !variant.empty())
    return fmt::format("a Wan {} model, which SparSP does not run", variant);
  const Config& config = transformer.config;
  if (config.has("image_dim")) return "a Wan2.1 image-to-video transformer";
  if (config.get("in_channels", 0) > config.get("out_channels", 0))
    return "an expert of Wan2.2 A14B image-to-video";
  return config.get("out_channels", 0) == 16 ? "a Wan2.1 or Wan2.2 text-to-video transformer"
                                             : "the transformer of Wan2.2 TI2V-5B";
}

}  // namespace sparsp::wan
