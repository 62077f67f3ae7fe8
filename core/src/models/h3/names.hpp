#pragma once

#include "models/component.hpp"
#include "weights/tensor_alias.hpp"

// H3's parts as ComfyUI and the makers name their tensors.

namespace sparsp::h3 {

Recognizer find_transformer;
Recognizer find_vae;
Recognizer find_audio_vae;

/// Cuts each of Diffusers' SwiGLU layers into "ff.value" and "ff.gate".
[[nodiscard]] Component with_split_mlps(Component part);
/// As VideoModel::aliases_of().
[[nodiscard]] std::vector<TensorAlias> aliases_of(const std::string& name);
void check_lora(const WeightSet& file);

}  // namespace sparsp::h3
