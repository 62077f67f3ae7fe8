#include "weights/adapter_keys.hpp"

#include <algorithm>
#include <array>

#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

struct RoleName {
  std::string_view text;
  AdapterRole role;
  /// Whether PEFT may put an adapter's name after it, and a module its ".weight".
  bool takes_suffix = true;
};

constexpr std::array<RoleName, 32> kRoleNames{
    {{".lora_A", AdapterRole::down},
     {".lora_down", AdapterRole::down},
     {".lora.down", AdapterRole::down},
     {".lora_linear_layer.down", AdapterRole::down},
     {".lora_B", AdapterRole::up},
     {".lora_up", AdapterRole::up},
     {".lora.up", AdapterRole::up},
     {".lora_linear_layer.up", AdapterRole::up},
     {".lora_mid", AdapterRole::mid},
     {".lokr_w1", AdapterRole::lokr_w1},
     {".lokr_w1_a", AdapterRole::lokr_w1_a},
     {".lokr_w1_b", AdapterRole::lokr_w1_b},
     {".lokr_w2", AdapterRole::lokr_w2},
     {".lokr_w2_a", AdapterRole::lokr_w2_a},
     {".lokr_w2_b", AdapterRole::lokr_w2_b},
     {".lokr_t2", AdapterRole::lokr_t2},
     {".hada_w1_a", AdapterRole::hada_w1_a},
     {".hada_w1_b", AdapterRole::hada_w1_b},
     {".hada_t1", AdapterRole::hada_t1},
     {".hada_w2_a", AdapterRole::hada_w2_a},
     {".hada_w2_b", AdapterRole::hada_w2_b},
     {".hada_t2", AdapterRole::hada_t2},
     {".lora_alpha", AdapterRole::alpha},
     {".lora_magnitude_vector", AdapterRole::row_magnitudes},
     {".alpha", AdapterRole::alpha, false},
     {".dora_scale", AdapterRole::dora_scale, false},
     {".magnitude", AdapterRole::row_magnitudes, false},
     {".diff", AdapterRole::weight_change, false},
     {".w_norm", AdapterRole::weight_change, false},
     {".diff_b", AdapterRole::bias_change, false},
     {".b_norm", AdapterRole::bias_change, false},
     {".diff_m", AdapterRole::modulation_change, false}}};

/// Part of a key, and the kind of adapter that it gives away.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kOtherKinds{
    {{".oft_blocks", "OFT or BOFT"},
     {".oft_diag", "OFT"},
     {".oft_R", "OFT"},
     {".oft_r", "OFT"},
     {".boft_", "BOFT"},
     {".a1.weight", "GLoRA"},
     {".ia3_l", "IA3"},
     {".on_input", "IA3"},
     {".lambda_layer", "T-LoRA"},
     {".lora_E", "AdaLoRA"},
     {".vera_lambda_", "VeRA"}}};

std::string_view other_kind_of(const std::string& key) {
  for (const auto& [part, kind] : kOtherKinds) {
    if (key.find(part) != std::string::npos) return kind;
  }
  return {};
}

/// The layer's name and the tensor's role, or nothing for a key of no known form.
std::optional<std::pair<std::string, AdapterRole>> parse_adapter_key(const std::string& key) {
  for (const auto& [text, role, takes_suffix] : kRoleNames) {
    const std::size_t at = key.rfind(text);
    if (at == std::string::npos) continue;
    std::string rest = key.substr(at + text.size());
    if (!takes_suffix && !rest.empty()) continue;
    const bool is_bias = role == AdapterRole::up && remove_suffix(rest, ".bias");
    if (!is_bias) remove_suffix(rest, ".weight");
    const bool is_adapter_name = rest.rfind('.') == 0 && rest != ".bias";
    if (rest.empty() || is_adapter_name)
      return std::pair(key.substr(0, at), is_bias ? AdapterRole::up_bias : role);
  }
  return std::nullopt;
}

bool is_for_text_encoder(const std::string& key) {
  const std::string name = bare_layer_name(key);
  return std::ranges::any_of(std::array{"lora_te", "text_encoder", "te.", "te1.", "te2."},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

template <typename Predicate>
void refuse_keys(const WeightSet& adapter, const char* cause, const Predicate& is_refused) {
  const auto& tensors = adapter.tensors();
  const auto matches = [&](const auto& entry) { return is_refused(entry.first); };
  const auto first = std::ranges::find_if(tensors, matches);
  if (first == tensors.end()) return;
  reject("{} cannot be applied whole: {} of its {} keys, such as \"{:.200}\", {}", adapter.origin(),
         std::ranges::count_if(tensors, matches), tensors.size(), first->first, cause);
}

}  // namespace

std::string flattened(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

std::string bare_layer_name(std::string name) {
  for (const char* wrapper : {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}) {
    for (const char separator : {'.', '_'})
      name = replace_all(name, std::string(wrapper) + separator, "");
  }
  constexpr std::array kPrefixes{"base_model.",
                                 "model.",
                                 "diffusion_model.",
                                 "transformer.",
                                 "unet.",
                                 "pipe.",
                                 "dit.",
                                 "module.",
                                 "lycoris_",
                                 "lora_unet_",
                                 "lora_transformer_",
                                 "diffusion_model_",
                                 "_",
                                 "."};
  while (std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return remove_prefix(name, prefix); })) {
  }
  return name;
}

bool is_adapter_key(const std::string& key) {
  const auto parsed = parse_adapter_key(key);
  return parsed ? parsed->second != AdapterRole::alpha : !other_kind_of(key).empty();
}

AdapterLayers read_adapter_keys(const WeightSet& adapter) {
  const auto& tensors = adapter.tensors();
  for (const auto& entry : tensors) {
    const std::string_view kind = other_kind_of(entry.first);
    require(kind.empty(),
            "{} is an adapter of the kind {} (\"{:.200}\"); SparSP reads LoRA, LoKr, LoHa and DoRA",
            adapter.origin(), kind, entry.first);
  }
  refuse_keys(adapter, "are for a text encoder, and SparSP adapts only the transformer",
              is_for_text_encoder);
  refuse_keys(adapter, "are no part of a LoRA, LoKr, LoHa or DoRA",
              [](const std::string& key) { return !parse_adapter_key(key); });
  AdapterLayers layers;
  for (const auto& [key, tensor] : tensors) {
    const auto parsed = parse_adapter_key(key);
    if (!parsed) continue;
    AdapterLayer& layer = layers[flattened(bare_layer_name(parsed->first))];
    layer.name = parsed->first;
    // Some files hold each tensor under two names, for two programs.
    const std::string& earlier = layer.keys.emplace(parsed->second, key).first->second;
    require(earlier == key || tensors.at(earlier).bytes == tensor.bytes,
            "{} holds several adapters for one layer, as in \"{:.200}\" and \"{:.200}\"; save each "
            "to a file of its own",
            adapter.origin(), earlier, key);
  }
  return layers;
}

}  // namespace sparsp
