#include <algorithm>
#include <array>

#include "models/encoders/qwen.hpp"
#include "models/h3/names.hpp"
#include "models/wan/single_files.hpp"
#include "sparsp/model.hpp"
#include "support/require.hpp"
#include "weights/lora.hpp"

// What a file of weights holds, going by its tensors.

namespace sparsp {
namespace {

std::string t5_name_from_wan(std::string name) {
  const std::string layer = take_number(name, "blocks.");
  if (layer.empty())
    return respell(name, {{"token_embedding.", "shared."}, {"norm.", "encoder.final_layer_norm."}});
  return "encoder.block." + layer + "layer." +
         respell(name, {{"norm1.", "0.layer_norm."},
                        {"attn.", "0.SelfAttention."},
                        {"pos_embedding.embedding.", "0.SelfAttention.relative_attention_bias."},
                        {"norm2.", "1.layer_norm."},
                        {"ffn.gate.0.", "1.DenseReluDense.wi_0."},
                        {"ffn.fc1.", "1.DenseReluDense.wi_1."},
                        {"ffn.fc2.", "1.DenseReluDense.wo."}});
}

std::string t5_name_from_llama_cpp(std::string name) {
  const std::string layer = take_number(name, "enc.blk.");
  if (layer.empty())
    return respell(name,
                   {{"token_embd.", "shared."}, {"enc.output_norm.", "encoder.final_layer_norm."}});
  return "encoder.block." + layer + "layer." +
         respell(name, {{"attn_norm.", "0.layer_norm."},
                        {"attn_rel_b.", "0.SelfAttention.relative_attention_bias."},
                        {"attn_", "0.SelfAttention."},
                        {"ffn_norm.", "1.layer_norm."},
                        {"ffn_gate.", "1.DenseReluDense.wi_0."},
                        {"ffn_up.", "1.DenseReluDense.wi_1."},
                        {"ffn_down.", "1.DenseReluDense.wo."}});
}

std::string clip_name_from_wan(std::string name) {
  const std::string layer = take_number(name, "transformer.");
  if (layer.empty())
    return "vision_model." +
           respell(name, {{"cls_embedding", "embeddings.class_embedding"},
                          {"pos_embedding", "embeddings.position_embedding.weight"},
                          {"patch_embedding.", "embeddings.patch_embedding."},
                          {"pre_norm.", "pre_layrnorm."},
                          {"post_norm.", "post_layernorm."},
                          {"head", "visual_projection"}});
  return "vision_model.encoder.layers." + layer +
         respell(name, {{"norm", "layer_norm"},
                        {"attn.proj.", "self_attn.out_proj."},
                        {"attn.", "self_attn."},
                        {"mlp.0.", "mlp.fc1."},
                        {"mlp.2.", "mlp.fc2."}});
}

std::optional<WeightSet> clip_vision_weights_in(const WeightSet& file) {
  if (auto weights = file.part_around("vision_model.embeddings.class_embedding")) {
    // A whole CLIP has its text encoder beside this one.
    weights = weights->part_around("embeddings.class_embedding");
    if (weights) weights->rename([](const std::string& name) { return "vision_model." + name; });
    return weights;
  }
  std::optional<WeightSet> weights = file.part_around("cls_embedding");
  if (!weights || !weights->has("transformer.0.attn.to_qkv.weight")) return std::nullopt;
  const int layers = count_numbered(*weights, "transformer.", ".attn.to_qkv.weight");
  for (int layer = 0; layer < layers; ++layer) {
    for (const char* ending : {"weight", "bias"}) {
      const auto named = [&](const char* part) {
        return fmt::format("transformer.{}.attn.{}.{}", layer, part, ending);
      };
      weights->split_rows(named("to_qkv"), {named("q_proj"), named("k_proj"), named("v_proj")});
    }
  }
  weights->rename(clip_name_from_wan);
  return weights;
}

/// A tensor that only these have, for files that SparSP does not take on their own.
constexpr std::array<std::pair<const char*, const char*>, 12> kOtherContents{
    {{"txt_in.individual_token_refiner.blocks.0.norm1.weight",
      "a HunyuanVideo transformer, which SparSP runs only from a Diffusers folder"},
     {"context_embedder.token_refiner.refiner_blocks.0.norm1.weight",
      "a HunyuanVideo transformer, which SparSP runs only from a Diffusers folder"},
     {"patch_embed.text_proj.weight",
      "a CogVideoX transformer, which SparSP runs only from a Diffusers folder"},
     {"double_blocks.0.img_attn.qkv.weight", "a Flux model, which SparSP does not run"},
     {"joint_blocks.0.x_block.attn.qkv.weight",
      "a Stable Diffusion 3 model, which SparSP does not run"},
     {"input_blocks.0.0.weight", "a Stable Diffusion model, which SparSP does not run"},
     {"patchify_proj.weight", "an LTX-Video model, which SparSP does not run"},
     {"t5_yproj.weight", "a Mochi model, which SparSP does not run"},
     {"text_model.final_layer_norm.weight", "a CLIP text encoder"},
     {"layers.0.mlp.gate_proj.weight", "a language model like Llama"},
     {"decoder.mid_block.resnets.0.conv1.conv.weight", "a HunyuanVideo or CogVideoX VAE"},
     {"latents", "saved latents"}}};

}  // namespace

std::optional<Component> find_t5(const WeightSet& file) {
  std::optional<WeightSet> weights = file.part_around("encoder.block.0.layer.0.layer_norm.weight");
  for (const auto& [anchor, new_name] :
       {std::pair("blocks.0.pos_embedding.embedding.weight", &t5_name_from_wan),
        {"enc.output_norm.weight", &t5_name_from_llama_cpp}}) {
    if (weights) break;
    weights = file.part_around(anchor);
    if (weights) weights->rename(new_name);
  }
  if (!weights) return std::nullopt;
  const auto size = [&](const char* name, int axis) {
    return size_along(*weights, fmt::format("encoder.block.0.layer.{}.weight", name), axis);
  };
  const std::int64_t heads = size("0.SelfAttention.relative_attention_bias", 1);
  const std::string text = fmt::format(
      R"({{"model_type": "{}", "d_model": {}, "num_layers": {}, "num_heads": {}, "d_kv": {}, "d_ff": {}, )"
      R"("vocab_size": {}, "relative_attention_num_buckets": {}}})",
      weights->has("encoder.block.1.layer.0.SelfAttention.relative_attention_bias.weight") ? "umt5"
                                                                                           : "t5",
      size("0.layer_norm", 0),
      count_numbered(*weights, "encoder.block.", ".layer.0.layer_norm.weight"), heads,
      size("0.SelfAttention.q", 0) / heads, size("1.DenseReluDense.wo", 1),
      size_along(*weights,
                 weights->has("shared.weight") ? "shared.weight" : "encoder.embed_tokens.weight",
                 0),
      size("0.SelfAttention.relative_attention_bias", 0));
  return Component{*weights, Config::of(text, file.origin())};
}

std::optional<Component> find_clip_vision(const WeightSet& file) {
  constexpr int kHeadSize = 80;  // that of ViT-H, which is Wan's
  const std::optional<WeightSet> weights = clip_vision_weights_in(file);
  if (!weights) return std::nullopt;
  const std::int64_t width = size_along(*weights, "vision_model.embeddings.class_embedding", -1);
  const std::string text = fmt::format(
      R"({{"hidden_act": "gelu", "hidden_size": {}, "num_attention_heads": {}, "num_hidden_layers": {}, )"
      R"("intermediate_size": {}, "patch_size": {}}})",
      width, std::max<std::int64_t>(width / kHeadSize, 1),
      count_numbered(*weights, "vision_model.encoder.layers.", ".layer_norm1.weight"),
      size_along(*weights, "vision_model.encoder.layers.0.mlp.fc1.weight", 0),
      size_along(*weights, "vision_model.embeddings.patch_embedding.weight", -1));
  return Component{*weights, Config::of(text, file.origin())};
}

std::string describe_contents(const WeightSet& file) {
  if (is_lora(file)) return "a LoRA";
  if (const auto transformer = wan::find_transformer(file))
    return wan::describe_transformer(*transformer);
  if (const auto vae = wan::find_vae(file))
    return vae->config.get("is_residual", false) ? "the VAE of Wan2.2 TI2V-5B"
                                                 : "the VAE of Wan2.1 and Wan2.2 A14B";
  if (const auto t5 = find_t5(file))
    return t5->config.get<std::string>("model_type", "") == "umt5" ? "a UMT5 text encoder"
                                                                   : "a T5 text encoder";
  if (h3::find_transformer(file)) return "a MiniMax-H3 transformer";
  if (h3::find_vae(file)) return "the video VAE of MiniMax-H3";
  if (h3::find_audio_vae(file)) return "the audio VAE of MiniMax-H3";
  if (find_qwen(file)) return "a Qwen3-VL text encoder";
  for (const auto& [anchor, contents] : kOtherContents) {
    if (file.part_around(anchor)) return contents;
  }
  return find_clip_vision(file) ? "a CLIP image encoder" : "tensors that SparSP does not know";
}

std::optional<WeightFileInfo> inspect_weights(const std::filesystem::path& file) {
  if (!WeightFile::looks_like_one(file)) return std::nullopt;
  const WeightSet weights(file);
  WeightFileInfo info{describe_contents(weights),
                      wan::find_transformer(weights) || h3::find_transformer(weights),
                      is_lora(weights)};
  std::map<std::string, std::int64_t> counts;
  for (const auto& [name, tensor] : weights.tensors()) {
    if (!counts.contains(tensor.type)) info.types.push_back(tensor.type);
    counts[tensor.type] += element_count(tensor.shape);
    info.parameters += element_count(tensor.shape);
  }
  std::ranges::stable_sort(info.types, std::greater(),
                           [&](const std::string& type) { return counts[type]; });
  return info;
}

}  // namespace sparsp
