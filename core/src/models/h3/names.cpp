#include "models/h3/names.hpp"

#include <fmt/ranges.h>

#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp::h3 {
namespace {

/// From the makers' spelling to Diffusers', unless `backwards`.
std::string respell_transformer(std::string name, bool backwards) {
  name = respell(name,
                 {{"blocks.", "transformer_blocks."},
                  {"token_refiner.blocks.", "token_refiner.refiner_blocks."},
                  {"video_patch_proj.", "proj_in."},
                  {"audio_patch_proj.", "audio_proj_in."},
                  {"condition_proj.", "context_embedder."},
                  {"time_embedder.proj_in.", "time_embedder.linear_1."},
                  {"time_embedder.proj_out.", "time_embedder.linear_2."},
                  {"final_layer.norm.", "norm_out.norm."},
                  {"final_layer.adaln_proj.", "norm_out."},
                  {"final_layer.video_out.", "proj_out."},
                  {"final_layer.audio_out.", "audio_proj_out."}},
                 backwards);
  for (const auto& [theirs, ours] : {std::pair(".q_norm.", ".norm_q."),
                                     {".k_norm.", ".norm_k."},
                                     {".attn.out_proj.", ".attn.to_out.0."},
                                     {".mlp.fc2.", ".ff.net.2."}})
    name = replace_all(name, backwards ? ours : theirs, backwards ? theirs : ours);
  return name;
}

std::string respell_vae(std::string name) {
  name = respell(name, {{"encoder.down.", "encoder.down_blocks."},
                        {"decoder.x_embedder.", "decoder.proj_in."}});
  for (const auto& [theirs, ours] : {std::pair(".block.", ".resnets."),
                                     {".nin_shortcut.", ".conv_shortcut."},
                                     {".downsample.", ".downsamplers.0."},
                                     {".attn.to_out.", ".attn.to_out.0."},
                                     {".ff.w2.", ".ff.net.2."}})
    name = replace_all(name, theirs, ours);
  return name;
}

std::vector<std::string> names_of_parts(const std::string& name, const char* whole,
                                        std::initializer_list<const char*> parts) {
  std::vector<std::string> names;
  for (const char* part : parts) names.push_back(replace_all(name, whole, part));
  return names;
}

void split_all(WeightSet& weights, const char* whole, std::initializer_list<const char*> parts) {
  std::vector<std::string> fused;
  for (const auto& entry : weights.tensors()) {
    if (entry.first.find(whole) != std::string::npos) fused.push_back(entry.first);
  }
  for (const std::string& name : fused)
    weights.split_rows(name, names_of_parts(name, whole, parts));
}

/// As keys of a config.
std::string statistics_in(const WeightSet& weights) {
  return fmt::format(R"("latents_mean": [{}], "latents_std": [{}])",
                     fmt::join(weights.find("latents_mean").floats(), ","),
                     fmt::join(weights.find("latents_std").floats(), ","));
}

constexpr const char* kPublishedStatistics = R"(
  "latents_mean": [0.85809034, -0.96065915, 1.06616402, -0.50903255, -0.27275819, -1.36754143,
    -0.2553255, -0.26907554, -0.53768408, -0.04640973, 0.66573703, 0.19690128, -0.5460608,
    -0.4035342, -0.23683025, 0.25928453, -0.30133945, 0.21134199, -1.12068486, 0.35819334,
    -0.04225144, 0.260483, 0.22864093, 0.70560318],
  "latents_std": [1.22237742, 1.27672637, 1.68317747, 1.75494552, 1.56362164, 2.19414353,
    0.96531379, 1.0569886, 0.84194893, 0.77299529, 1.89559376, 0.94684184, 0.79968095, 0.449889,
    0.71973997, 0.69362932, 2.96109509, 2.76941991, 3.04961848, 2.10880542, 3.27622628, 3.1627357,
    2.2816813, 2.61278439])";

}  // namespace

Component with_split_mlps(Component part) {
  split_all(part.weights, ".ff.net.0.proj.", {".ff.value.", ".ff.gate."});
  return part;
}

std::vector<TensorAlias> aliases_of(const std::string& name) {
  const std::string theirs = respell_transformer(name, true);
  if (name.find(".attn.to_q.") != std::string::npos)
    return {{replace_all(theirs, ".to_q.", ".qkv_proj."),
             names_of_parts(name, ".to_q.", {".to_q.", ".to_k.", ".to_v."})}};
  if (name.find(".ff.gate.") == std::string::npos) return {{theirs, {name}}};
  return {{replace_all(theirs, ".ff.gate.", ".mlp.fc1."),
           names_of_parts(name, ".gate.", {".gate.", ".value."})},
          {replace_all(name, ".gate.", ".net.0.proj."),
           names_of_parts(name, ".gate.", {".value.", ".gate."})}};
}

void check_lora(const WeightSet& file) {
  for (const auto& entry : file.tensors()) {
    require(entry.first.find("qkv_proj.lora_B.default.") == std::string::npos,
            "{} is from DiffSynth, which orders H3's projections in its own way; convert it for "
            "ComfyUI or Diffusers",
            file.origin());
  }
}

std::optional<Component> find_transformer(const WeightSet& file) {
  std::optional<WeightSet> found = file.part_around("audio_patch_proj.weight");
  if (!found || !found->has("blocks.0.attn.qkv_proj.weight")) return std::nullopt;
  WeightSet& weights = *found;
  weights.rename([](const std::string& name) { return respell_transformer(name, false); });
  split_all(weights, ".qkv_proj.", {".to_q.", ".to_k.", ".to_v."});
  split_all(weights, ".mlp.fc1.", {".ff.gate.", ".ff.value."});
  const auto size = [&](const std::string& name, int axis) {
    return size_along(weights, name + ".weight", axis);
  };
  const std::int64_t head = size("transformer_blocks.0.attn.norm_q", 0);
  const std::string time =
      weights.has("adaln_t_table")
          ? fmt::format(R"("adaln_table_rows": {})", size_along(weights, "adaln_t_table", 0))
          : fmt::format(R"("time_embed_hidden_dim": {}, "freq_dim": {})",
                        size("time_embedder.linear_1", 0), size("time_embedder.linear_1", 1));
  const std::string config = fmt::format(
      R"({{"attention_head_dim": {}, "num_attention_heads": {}, "hidden_size": {}, "text_dim": {}, "ffn_dim": {},
          "num_layers": {}, "num_refiner_layers": {}, "time_embed_dim": {}, {}}})",
      head, size("transformer_blocks.0.attn.to_q", 0) / head, size("context_embedder", 0),
      size("context_embedder", 1), size("transformer_blocks.0.ff.gate", 0),
      count_numbered(weights, "transformer_blocks.", ".norm1.weight"),
      count_numbered(weights, "token_refiner.refiner_blocks.", ".norm1.weight"),
      size("norm_out.linear", 1), time);
  return Component{weights, Config::of(config, file.origin())};
}

std::optional<Component> find_vae(const WeightSet& file) {
  std::optional<WeightSet> found = file.part_around("decoder.x_embedder.weight");
  if (!found || !found->has("decoder.transformer_blocks.0.scale1")) return std::nullopt;
  WeightSet& weights = *found;
  weights.rename(respell_vae);
  split_all(weights, ".ff.w1.", {".ff.gate.", ".ff.value."});
  std::vector<std::int64_t> widths(
      count_numbered(weights, "encoder.down_blocks.", ".resnets.0.conv1.weight"));
  for (std::size_t level = 0; level < widths.size(); ++level)
    widths[level] =
        size_along(weights, fmt::format("encoder.down_blocks.{}.resnets.0.conv1.weight", level), 0);
  const std::string config = fmt::format(
      R"({{"block_out_channels": [{}], "layers_per_block": {}, "decoder_num_layers": {},
          "decoder_num_attention_heads": {}, "has_fused_projections": true, {}}})",
      fmt::join(widths, ","),
      count_numbered(weights, "encoder.down_blocks.0.resnets.", ".conv1.weight"),
      count_numbered(weights, "decoder.transformer_blocks.", ".scale1"),
      size_along(weights, "decoder.proj_in.weight", 0) / 64,
      weights.has("latents_mean") ? statistics_in(weights) : kPublishedStatistics);
  return Component{weights, Config::of(config, file.origin())};
}

std::optional<Component> find_audio_vae(const WeightSet& file) {
  const std::optional<WeightSet> found = file.part_around("dec_in_proj.weight");
  if (!found || !found->has("decoder.conv_pre.bias")) return std::nullopt;
  const std::string config = fmt::format(
      R"({{"latent_dim": {}, "decoder_dim": {}, {}}})", size_along(*found, "dec_in_proj.weight", 0),
      size_along(*found, "decoder.conv_pre.bias", 0), statistics_in(*found));
  return Component{*found, Config::of(config, file.origin())};
}

}  // namespace sparsp::h3
