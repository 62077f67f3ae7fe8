#pragma once

#include "weights/adapter_keys.hpp"
#include "weights/tensor_alias.hpp"

namespace sparsp {

/// Whether the file's tensors are changes to a model, rather than a model.
[[nodiscard]] bool is_lora(const WeightSet& file);

/// What an adapter must know of a model besides its tensors.
struct AdapterTarget {
  std::string family;
  std::function<std::vector<TensorAlias>(const std::string& tensor)> aliases_of;
  /// Parts of the names of layers that an adapter may have though the model does not.
  std::vector<std::string_view> dropped_layers;
  /// The first of the input channels, which the family's models from text and from images share.
  int latent_channels = 0;
};

/// A file of LoRAs, LoKrs, LoHas, DoRAs and plain differences.
class Adapter {
 public:
  /// Reads all of its values. Throws InvalidArgument unless every key is understood and sound.
  explicit Adapter(WeightSet file);

  /// Makes `model` load with the adapter applied after those that it has. Returns the adapter's
  /// layers that the model has dropped, and throws InvalidArgument if any other does not fit.
  std::vector<std::string> apply_to(WeightSet& model, double strength,
                                    const AdapterTarget& target) const;

 private:
  WeightSet file_;
  AdapterLayers layers_;
  std::map<std::string, LayerChange> products_;  ///< Of the layers that have one.
  std::filesystem::path config_file_;
};

}  // namespace sparsp
