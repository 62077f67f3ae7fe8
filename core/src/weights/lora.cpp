#include "weights/lora.hpp"

#include <algorithm>

#include "support/require.hpp"
#include "weights/adapter_layer.hpp"

namespace sparsp {
namespace {

/// Finds the model's tensors for an adapter's layers, and keeps count of what does not fit.
class LayerMatcher {
 public:
  LayerMatcher(const WeightSet& model, const WeightSet& adapter, const AdapterTarget& target)
      : model_(model), adapter_(adapter), target_(target) {
    for (const auto& entry : model.tensors()) {
      aliases_[flattened(entry.first)] = {entry.first, {entry.first}};
      for (TensorAlias& alias : target.aliases_of(entry.first))
        aliases_[flattened(alias.name)] = std::move(alias);
    }
  }

  [[nodiscard]] bool is_dropped(const std::string& name) const {
    const auto is_part = [&](std::string_view part) {
      return name.find(part) != std::string::npos;
    };
    return !aliases_.contains(name + "_weight") &&
           std::ranges::any_of(target_.dropped_layers, is_part);
  }

  void match(const std::string& name, const AdapterLayer& layer, const LayerChange* product) {
    using enum AdapterRole;
    std::size_t product_keys = layer.keys.size();
    // Tables of modulations are no layers, and have no ".weight".
    const std::string weight = aliases_.contains(name) ? name : name + "_weight";
    for (const auto& [role, tensor] : {std::pair(weight_change, weight),
                                       {bias_change, name + "_bias"},
                                       {up_bias, name + "_bias"},
                                       {modulation_change, name + "_modulation"}}) {
      if (!layer.has(role)) continue;
      --product_keys;
      match_difference(tensor, layer.keys.at(role), role == up_bias ? product->scale : 1);
    }
    if (product != nullptr) match_product(name + "_weight", layer, *product, product_keys);
  }

  /// Throws InvalidArgument unless all has fitted.
  void add_changes_to(WeightSet& model, double strength) {
    require(misfit_keys_ == 0,
            "{} is a LoRA for another model: {} of its {} keys do not fit this {}, as {}",
            adapter_.origin(), misfit_keys_, adapter_.tensors().size(), target_.family, misfit_);
    require(!matches_.empty(), "{} is a LoRA for another model: this {} has none of its layers",
            adapter_.origin(), target_.family);
    for (auto& [change, first_row] : matches_) {
      change.strength = strength;
      if (strength == 0 || (change.scale == 0 && !change.magnitudes)) continue;
      const auto layer = std::make_shared<const LayerChange>(change);
      for (const std::string& tensor : layer->tensors) {
        model.add_change(tensor, {layer, first_row});
        first_row += model.tensors().at(tensor).shape[0];
      }
    }
  }

 private:
  struct Place {
    const TensorAlias* alias;
    Shape shape;  ///< Of its tensors together.
  };

  void note_misfit(std::size_t keys, const std::string& example, const std::string& cause) {
    if (misfit_keys_ == 0) misfit_ = fmt::format("\"{:.200}\" {}", example, cause);
    misfit_keys_ += keys;
  }

  std::optional<Place> place_of(const std::string& tensor, std::size_t keys,
                                const std::string& example) {
    const auto found = aliases_.find(tensor);
    if (found == aliases_.end()) {
      note_misfit(keys, example, "is for a layer that it lacks");
      return std::nullopt;
    }
    Place place{&found->second, model_.find(found->second.tensors[0]).shape};
    for (const std::string& part : std::span(place.alias->tensors).subspan(1))
      place.shape[0] += model_.find(part).shape[0];
    return place;
  }

  void match_difference(const std::string& tensor, const std::string& key, double scale) {
    const std::optional<Place> place = place_of(tensor, 1, key);
    if (!place) return;
    const StoredTensor& difference = adapter_.find(key);
    const Shape& shape = difference.shape;
    // Only a matrix's own shape tells which way round it is.
    const bool has_own_rows =
        shape.size() > 1 && (place->shape.size() == 2 || place->shape.size() > 3);
    const std::int64_t count = element_count(shape);
    const std::int64_t rows = has_own_rows ? shape[0] : place->shape[0];
    const LayerChange change{.delta = {rows, count / rows, difference}, .scale = scale};
    if (count % rows != 0 || !add_if_fitting(change, *place))
      note_shape_misfit(1, key, shape, *place);
  }

  void match_product(const std::string& tensor, const AdapterLayer& layer,
                     const LayerChange& product, std::size_t keys) {
    const std::optional<Place> place = place_of(tensor, keys, layer.name);
    if (place && (place->shape.size() < 2 || !add_if_fitting(product, *place)))
      note_shape_misfit(keys, layer.name, {product.rows(), product.columns()}, *place);
  }

  void note_shape_misfit(std::size_t keys, const std::string& example, const Shape& shape,
                         const Place& place) {
    note_misfit(keys, example,
                fmt::format("has shape {:.80} where the model has {}", describe(shape),
                            describe(place.shape)));
  }

  bool add_if_fitting(LayerChange change, const Place& place) {
    const std::int64_t rows = place.shape[0];
    const std::int64_t columns = element_count(place.shape) / rows;
    // A model that starts from an image takes it in further channels of its patch embedding. An
    // adapter for text to video leaves those as they are.
    const bool covers_latents =
        place.shape.size() > 3 && change.is_sum() && place.shape[1] > target_.latent_channels &&
        change.columns() == columns / place.shape[1] * target_.latent_channels;
    if (covers_latents) change.delta.columns = columns;
    if (change.rows() != rows || change.columns() != columns) return false;
    change.tensors = place.alias->tensors;
    matches_.emplace_back(std::move(change), place.alias->has_swapped_halves ? rows / 2 : 0);
    return true;
  }

  const WeightSet& model_;
  const WeightSet& adapter_;
  const AdapterTarget& target_;
  std::map<std::string, TensorAlias> aliases_;  ///< By flattened name, the model's own too.
  /// Each with its row at which the first of its tensors starts.
  std::vector<std::pair<LayerChange, std::int64_t>> matches_;
  std::size_t misfit_keys_ = 0;
  std::string misfit_;  ///< The first, in words.
};

}  // namespace

bool is_lora(const WeightSet& file) {
  return std::ranges::any_of(file.tensors(),
                             [](const auto& entry) { return is_adapter_key(entry.first); });
}

Adapter::Adapter(WeightSet file) : file_(std::move(file)), layers_(read_adapter_keys(file_)) {
  const AdapterScaling scaling(file_, layers_);
  config_file_ = scaling.config_file();
  for (const auto& [name, layer] : layers_) {
    for (const auto& [role, key] : layer.keys) {
      // An alpha that plays no part is often 1e10, which is infinite in fp16.
      if (role == AdapterRole::alpha) continue;
      const StoredTensor& tensor = file_.find(key);
      require(element_count(tensor.shape) > 0, "{} is damaged: \"{:.200}\" is empty",
              file_.origin(), key);
      require(tensor.is_finite(), "{} is damaged: \"{:.200}\" holds values that are not finite",
              file_.origin(), key);
    }
    if (auto product = read_product(file_, layer, scaling))
      products_.emplace(name, std::move(*product));
  }
}

std::vector<std::string> Adapter::apply_to(WeightSet& model, double strength,
                                           const AdapterTarget& target) const {
  LayerMatcher matcher(model, file_, target);
  std::vector<std::string> dropped;
  for (const auto& [name, layer] : layers_) {
    const auto product = products_.find(name);
    if (matcher.is_dropped(name)) {
      dropped.push_back(layer.name);
    } else {
      matcher.match(name, layer, product == products_.end() ? nullptr : &product->second);
    }
  }
  matcher.add_changes_to(model, strength);
  model.add_adapter(file_, config_file_);
  return dropped;
}

}  // namespace sparsp
