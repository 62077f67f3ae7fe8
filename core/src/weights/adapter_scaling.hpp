#pragma once

#include "weights/adapter_keys.hpp"

namespace sparsp {

/// What PEFT records of an adapter, as far as it bears on the result.
struct PeftSettings {
  /// Patterns for the names of layers that differ from the rest, in the order in which they count.
  using Exceptions = std::vector<std::pair<std::string, double>>;

  std::string kind;
  std::string initialisation;
  double rank = 0;
  std::optional<double> alpha;
  Exceptions ranks;
  Exceptions alphas;
  bool is_rank_stabilised = false;
  bool is_dora = false;
};

/// Finds an adapter's alpha wherever its trainer kept it: in a tensor, in the file's metadata, or
/// in the adapter_config.json beside it, in that order.
class AdapterScaling {
 public:
  /// Throws InvalidArgument for settings that call for what SparSP cannot do.
  AdapterScaling(const WeightSet& adapter, const AdapterLayers& layers);

  /// What the layer's product is multiplied by, which is alpha over the rank as a rule. `rank` is 0
  /// for a LoKr of two whole matrices.
  [[nodiscard]] double scale_of(const AdapterLayer& layer, std::int64_t rank) const;
  /// Empty unless an adapter_config.json counts.
  [[nodiscard]] const std::filesystem::path& config_file() const { return config_file_; }

 private:
  void read_metadata();
  void read_config_file(const AdapterLayers& layers);
  [[nodiscard]] double unchecked_scale_of(const AdapterLayer& layer, double rank) const;
  [[nodiscard]] std::optional<double> number_in_metadata(const std::string& key) const;

  WeightSet adapter_;
  bool has_alpha_tensors_;
  std::optional<PeftSettings> settings_;
  std::filesystem::path config_file_;
};

}  // namespace sparsp
