#pragma once

#include "weights/weight_set.hpp"

namespace sparsp {

/// What one of an adapter's tensors is to its layer.
enum class AdapterRole : std::uint8_t {
  down,
  up,
  mid,
  up_bias,
  lokr_w1,
  lokr_w1_a,
  lokr_w1_b,
  lokr_w2,
  lokr_w2_a,
  lokr_w2_b,
  lokr_t2,
  hada_w1_a,
  hada_w1_b,
  hada_t1,
  hada_w2_a,
  hada_w2_b,
  hada_t2,
  alpha,
  dora_scale,
  row_magnitudes,
  weight_change,
  bias_change,
  modulation_change
};

struct AdapterLayer {
  std::string name;  ///< As the file spells it, prefix and all.
  std::map<AdapterRole, std::string> keys;

  [[nodiscard]] bool has(AdapterRole role) const { return keys.contains(role); }
};

/// By the layer's name, flattened and without its trainer's prefix.
using AdapterLayers = std::map<std::string, AdapterLayer>;

/// Throws InvalidArgument if any key is of an unknown kind, for a text encoder, or there twice.
[[nodiscard]] AdapterLayers read_adapter_keys(const WeightSet& adapter);

/// Whether the key changes a layer, in any way that is known, if not read.
[[nodiscard]] bool is_adapter_key(const std::string& key);

/// Without the prefixes that trainers and their wrappers add.
[[nodiscard]] std::string bare_layer_name(std::string name);

/// kohya and LyCORIS write underscores for dots, so all names are compared that way.
[[nodiscard]] std::string flattened(std::string name);

}  // namespace sparsp
