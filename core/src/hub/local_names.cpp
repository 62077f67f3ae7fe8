#include "hub/local_names.hpp"

#include "text/unicode.hpp"

namespace sparsp::hub {

bool is_explicit_id(const std::string& name) {
  return has_match(name, R"(@(main|[0-9a-f]{40})\z)");
}

bool starts_with_usual_folder(const Id& id) {
  const std::string kinds =
      "checkpoints|clip|clip_vision|controlnet|diffusion_models|embeddings|loras?|"
      "text_encoders?|unet|upscale_models|vae|vae_approx";
  const std::string others =
      "comfy|comfyui[^/]*|custom_nodes|ckpts?|desktop|documents|downloads|home|inputs?|mnt|models?|"
      "outputs?|split_files|stable-diffusion-webui[^/]*|swarmui|tmp|weights|workspace";
  return has_match(
      id.repository + "/" + id.file,
      "(?i)^((" + kinds + "|" + others + ")/|[^/]+/(comfyui[^/]*/)?models/(" + kinds + ")/)");
}

bool ends_as_a_path(const Id& id) {
  const std::string file = R"((?i)\.(safetensors|sft|gguf|json|model|txt|pth?|ckpt|bin)\z)";
  return has_match(id.repository, file) || has_match(id.revision, file) ||
         (!id.file.empty() && !has_match(id.file, file));
}

}  // namespace sparsp::hub
