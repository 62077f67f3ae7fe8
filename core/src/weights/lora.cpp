#include "weights/lora.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "support/bytes.hpp"
#include "support/config.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

enum class Role : std::uint8_t {
  down,
  up,
  up_bias,
  alpha,
  weight_change,
  bias_change,
  modulation_change
};

constexpr std::array<std::pair<std::string_view, Role>, 13> kLoraEndings{
    {{".lora_A.weight", Role::down},
     {".lora_A.default.weight", Role::down},
     {".lora_down.weight", Role::down},
     {".lora.down.weight", Role::down},
     {".lora_B.weight", Role::up},
     {".lora_B.default.weight", Role::up},
     {".lora_up.weight", Role::up},
     {".lora.up.weight", Role::up},
     {".lora_B.bias", Role::up_bias},
     {".alpha", Role::alpha},
     {".diff", Role::weight_change},
     {".diff_b", Role::bias_change},
     {".diff_m", Role::modulation_change}}};

/// One layer's keys in the LoRA.
using LayerKeys = std::map<Role, std::string>;

/// `lora_unet_` names have underscores for dots, so all names are compared that way.
std::string flattened(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

std::map<std::string, LayerKeys> keys_by_layer(const Checkpoint& lora) {
  std::map<std::string, LayerKeys> layers;
  for (const auto& entry : lora.tensors()) {
    std::string layer = entry.first;
    for (const char* prefix :
         {"base_model.", "model.", "diffusion_model.", "transformer.", "lora_unet_", "_"})
      remove_prefix(layer, prefix);
    for (const auto& [ending, role] : kLoraEndings) {
      if (remove_suffix(layer, ending)) layers[flattened(layer)][role] = entry.first;
    }
  }
  return layers;
}

class LoraMatcher {
 public:
  LoraMatcher(Checkpoint& model, const Checkpoint& lora, double strength,
              const Checkpoint::Rename& other_name)
      : model_(model), lora_(lora), strength_(strength), settings_(read_settings(lora)) {
    // The two namings give "norm2" to different tensors, so a file is read in just one of them.
    std::map<std::string, std::string> others;
    for (const auto& entry : model.tensors()) {
      names_[flattened(entry.first)] = entry.first;
      others[flattened(other_name(entry.first))] = entry.first;
    }
    const auto matches = [layers = keys_by_layer(lora)](const auto& names) {
      return std::ranges::count_if(
          layers, [&](const auto& layer) { return names.contains(layer.first + "_weight"); });
    };
    if (matches(others) >= matches(names_)) names_ = std::move(others);
  }

  void add(const std::string& layer, const LayerKeys& keys) {
    if (keys.contains(Role::down) && keys.contains(Role::up)) add_product(layer, keys);
    add_whole(layer + "_weight", keys, Role::weight_change);
    add_whole(layer, keys, Role::weight_change);
    add_whole(layer + "_bias", keys, Role::bias_change);
    add_whole(layer + "_modulation", keys, Role::modulation_change);
  }

  [[nodiscard]] bool has_used(const std::string& key) const { return used_.contains(key); }

 private:
  /// Diffusers keeps the alpha of its own LoRAs here.
  static Config read_settings(const Checkpoint& lora) {
    const auto& metadata = lora.first_file().metadata;
    const auto found = metadata.find("lora_adapter_metadata");
    return Config::of(found == metadata.end() ? "{}" : found->second,
                      "the metadata of " + lora.origin());
  }

  [[nodiscard]] double gain_of(const std::string& tensor, const LayerKeys& keys,
                               double rank) const {
    if (keys.contains(Role::alpha)) {
      const StoredTensor& alpha = lora_.tensors().at(keys.at(Role::alpha));
      if (alpha.type == "I64" && alpha.bytes.size() == 8)
        return static_cast<double>(value_in<std::int64_t>(alpha.bytes)) / rank;
      const std::vector<float> values = lora_.find(keys.at(Role::alpha)).floats();
      require(values.size() == 1, "\"{}\" in {} must be one number", keys.at(Role::alpha),
              lora_.origin());
      return values[0] / rank;
    }
    double alpha = settings_.get("transformer.lora_alpha", rank);
    const Config exceptions = settings_.section("transformer.alpha_pattern");
    for (const std::string& layer : exceptions.keys()) {
      if (fmt::format(".{}", tensor).ends_with(fmt::format(".{}.weight", layer)))
        alpha = exceptions.get(layer, alpha);
    }
    return alpha / (settings_.get("transformer.use_rslora", false) ? std::sqrt(rank) : rank);
  }

  void add_product(const std::string& layer, const LayerKeys& keys) {
    const auto target = names_.find(layer + "_weight");
    if (target == names_.end()) return;
    const Shape& shape = model_.tensors().at(target->second).shape;
    const StoredTensor& up = lora_.find(keys.at(Role::up));
    const StoredTensor& down = lora_.find(keys.at(Role::down));
    if (std::min({shape.size(), up.shape.size(), down.shape.size()}) < 2) return;
    const std::int64_t rank = down.shape[0];
    if (rank == 0 || up.shape[0] != shape[0] || element_count(up.shape) != shape[0] * rank ||
        element_count(down.shape) / rank != element_count(shape) / shape[0])
      return;
    const double gain = gain_of(target->second, keys, static_cast<double>(rank));
    change(target->second, {up, down, static_cast<float>(gain * strength_)});
    for (const Role role : {Role::down, Role::up, Role::alpha}) {
      if (keys.contains(role)) used_.insert(keys.at(role));
    }
    add_whole(layer + "_bias", keys, Role::up_bias, gain);
  }

  void add_whole(const std::string& flat_name, const LayerKeys& keys, Role role, double gain = 1) {
    const auto target = names_.find(flat_name);
    if (target == names_.end() || !keys.contains(role)) return;
    const StoredTensor& difference = lora_.find(keys.at(role));
    if (element_count(difference.shape) != element_count(model_.tensors().at(target->second).shape))
      return;
    change(target->second, {difference, std::nullopt, static_cast<float>(gain * strength_)});
    used_.insert(keys.at(role));
  }

  void change(const std::string& name, TensorChange change) {
    if (change.factor != 0) model_.add_change(name, std::move(change), lora_);
  }

  Checkpoint& model_;
  const Checkpoint& lora_;
  double strength_;
  Config settings_;
  std::map<std::string, std::string> names_;  ///< Flattened, to the model's own.
  std::set<std::string> used_;
};

}  // namespace

bool is_lora(const Checkpoint& file) {
  return std::ranges::any_of(keys_by_layer(file), [](const auto& layer) {
    return layer.second.size() > layer.second.count(Role::alpha);
  });
}

std::vector<std::string> add_lora(Checkpoint& model, const Checkpoint& lora, double strength,
                                  const Checkpoint::Rename& other_name) {
  LoraMatcher matcher(model, lora, strength, other_name);
  for (const auto& [layer, keys] : keys_by_layer(lora)) matcher.add(layer, keys);
  std::vector<std::string> unused;
  for (const auto& entry : lora.tensors()) {
    if (!matcher.has_used(entry.first)) unused.push_back(entry.first);
  }
  return unused;
}

}  // namespace sparsp
