#include "models/hunyuan/original_names.hpp"

#include "models/component.hpp"
#include "support/strings.hpp"

namespace sparsp::hunyuan {
namespace {

/// Names are separated by spaces. ComfyUI's are listed only where they differ by more than a dot
/// for an underscore, which adapters are free to swap.
struct LayerNames {
  std::string_view parts;  ///< Diffusers' layers, in the order of their rows.
  std::string_view originals;
  bool has_swapped_halves = false;
};

struct BlockNames {
  std::string_view prefix;
  std::string_view original_prefix;
  std::vector<LayerNames> layers;
};

const std::vector<BlockNames>& block_names() {
  static const std::vector<BlockNames> blocks{
      {"transformer_blocks.",
       "double_blocks.",
       {{"attn.to_q attn.to_k attn.to_v", "img_attn_qkv"},
        {"attn.add_q_proj attn.add_k_proj attn.add_v_proj", "txt_attn_qkv"},
        {"attn.to_out.0", "img_attn_proj"},
        {"attn.to_add_out", "txt_attn_proj"},
        {"attn.norm_q", "img_attn_q_norm img_attn.norm.query_norm"},
        {"attn.norm_k", "img_attn_k_norm img_attn.norm.key_norm"},
        {"attn.norm_added_q", "txt_attn_q_norm txt_attn.norm.query_norm"},
        {"attn.norm_added_k", "txt_attn_k_norm txt_attn.norm.key_norm"},
        {"ff.net.0.proj", "img_mlp.fc1 img_mlp.0"},
        {"ff.net.2", "img_mlp.fc2 img_mlp.2"},
        {"ff_context.net.0.proj", "txt_mlp.fc1 txt_mlp.0"},
        {"ff_context.net.2", "txt_mlp.fc2 txt_mlp.2"},
        {"norm1.linear", "img_mod.linear img_mod.lin"},
        {"norm1_context.linear", "txt_mod.linear txt_mod.lin"}}},
      {"single_transformer_blocks.",
       "single_blocks.",
       {{"attn.to_q attn.to_k attn.to_v proj_mlp", "linear1"},
        {"proj_out", "linear2"},
        {"attn.norm_q", "q_norm norm.query_norm"},
        {"attn.norm_k", "k_norm norm.key_norm"},
        {"norm.linear", "modulation.linear modulation.lin"}}},
      {"context_embedder.token_refiner.refiner_blocks.",
       "txt_in.individual_token_refiner.blocks.",
       {{"attn.to_q attn.to_k attn.to_v", "self_attn_qkv"},
        {"attn.to_out.0", "self_attn_proj"},
        {"norm1", "norm1"},
        {"norm2", "norm2"},
        {"ff.net.0.proj", "mlp.fc1 mlp.0"},
        {"ff.net.2", "mlp.fc2 mlp.2"},
        {"norm_out.linear", "adaLN_modulation.1"}}}};
  return blocks;
}

const std::vector<LayerNames>& names_outside_blocks() {
  static const std::vector<LayerNames> layers{
      {"x_embedder.proj", "img_in.proj"},
      {"time_text_embed.timestep_embedder.linear_1", "time_in.mlp.0 time_in.in_layer"},
      {"time_text_embed.timestep_embedder.linear_2", "time_in.mlp.2 time_in.out_layer"},
      {"time_text_embed.guidance_embedder.linear_1", "guidance_in.mlp.0 guidance_in.in_layer"},
      {"time_text_embed.guidance_embedder.linear_2", "guidance_in.mlp.2 guidance_in.out_layer"},
      {"time_text_embed.text_embedder.linear_1", "vector_in.in_layer"},
      {"time_text_embed.text_embedder.linear_2", "vector_in.out_layer"},
      {"context_embedder.proj_in", "txt_in.input_embedder"},
      {"context_embedder.time_text_embed.timestep_embedder.linear_1",
       "txt_in.t_embedder.mlp.0 txt_in.t_embedder.in_layer"},
      {"context_embedder.time_text_embed.timestep_embedder.linear_2",
       "txt_in.t_embedder.mlp.2 txt_in.t_embedder.out_layer"},
      {"context_embedder.time_text_embed.text_embedder.linear_1",
       "txt_in.c_embedder.linear_1 txt_in.c_embedder.in_layer"},
      {"context_embedder.time_text_embed.text_embedder.linear_2",
       "txt_in.c_embedder.linear_2 txt_in.c_embedder.out_layer"},
      {"proj_out", "final_layer.linear"},
      // The release gives the shift and then the scale, and Diffusers the reverse.
      {"norm_out.linear", "final_layer.adaLN_modulation.1", true}};
  return layers;
}

std::vector<TensorAlias> aliases_among(const std::vector<LayerNames>& layers,
                                       const std::string& name, const std::string& prefix,
                                       const std::string& original_prefix) {
  const std::string ending = name.ends_with(".bias") ? ".bias" : ".weight";
  std::vector<TensorAlias> aliases;
  for (const LayerNames& layer : layers) {
    std::vector<std::string> parts = split(layer.parts, ' ');
    if (parts[0] + ending != name) continue;
    for (std::string& part : parts) part.insert(0, prefix).append(ending);
    for (std::string& original : split(layer.originals, ' ')) {
      original.insert(0, original_prefix);
      aliases.push_back({original + ending, parts, layer.has_swapped_halves});
      // ComfyUI's word for the weight of an RMS norm.
      if (original.ends_with("_norm")) aliases.push_back({original + ".scale", parts});
    }
  }
  return aliases;
}

}  // namespace

std::vector<TensorAlias> original_names(std::string name) {
  for (const auto& [prefix, original_prefix, layers] : block_names()) {
    const std::string number = take_number(name, prefix);
    if (!number.empty())
      return aliases_among(layers, name, std::string(prefix) + number,
                           std::string(original_prefix) + number);
  }
  return aliases_among(names_outside_blocks(), name, "", "");
}

}  // namespace sparsp::hunyuan
