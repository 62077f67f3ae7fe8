#include "weights/adapter_scaling.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "support/bytes.hpp"
#include "support/config.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

template <typename Number>
double number_of_type(std::string_view bytes) {
  return static_cast<double>(value_in<Number>(bytes));
}

double only_number_in(const WeightSet& adapter, const std::string& key) {
  static const std::map<std::string, double (*)(std::string_view)> readers{
      {"F64", number_of_type<double>},        {"I64", number_of_type<std::int64_t>},
      {"U64", number_of_type<std::uint64_t>}, {"I32", number_of_type<std::int32_t>},
      {"U32", number_of_type<std::uint32_t>}, {"I16", number_of_type<std::int16_t>},
      {"U16", number_of_type<std::uint16_t>}, {"U8", number_of_type<std::uint8_t>}};
  const StoredTensor& tensor = adapter.tensors().at(key);
  require(element_count(tensor.shape) == 1, "\"{}\" in {} must be one number", key,
          adapter.origin());
  const auto reader = readers.find(tensor.type);
  return reader != readers.end() ? reader->second(tensor.bytes) : adapter.find(key).floats()[0];
}

/// As PEFT has it, the pattern must match the name's end, from its start or from a dot.
bool matches_layer(const std::string& pattern, const std::string& name) {
  // A file may have a pattern for each layer, and most are plain names that need no compiling.
  const bool is_plain = std::ranges::all_of(
      pattern, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; });
  if (is_plain) return name == pattern || name.ends_with("." + pattern);
  return has_match(name, fmt::format(R"(^(.*\.)?({})$)", pattern));
}

double value_for(const AdapterLayer& layer, const PeftSettings::Exceptions& exceptions,
                 double usual) {
  if (exceptions.empty()) return usual;
  const std::string bare = bare_layer_name(layer.name);
  for (const auto& [pattern, value] : exceptions) {
    if (matches_layer(pattern, bare) || matches_layer(pattern, layer.name)) return value;
  }
  return usual;
}

bool has_peft_name(const fs::path& file) {
  return file.filename().string().starts_with("adapter_model.");
}

/// A folder of LoRAs may hold the adapter_config.json of just one of them.
bool may_own_config(const fs::path& file, const AdapterLayers& layers) {
  std::error_code error;
  int others = 0;
  for (const auto& entry : fs::directory_iterator(file.parent_path(), error)) {
    const fs::path name = entry.path().filename();
    if (name == file.filename() || name.string().starts_with('.')) continue;
    if (has_peft_name(name)) return false;
    others += name.extension() == ".safetensors" ? 1 : 0;
  }
  return others == 0 || std::ranges::all_of(layers, [](const auto& entry) {
           return entry.second.name.starts_with("base_model.");
         });
}

PeftSettings::Exceptions read_exceptions(const Config& config, const std::string& key) {
  PeftSettings::Exceptions exceptions;
  const Config patterns = config.section(key);
  for (const std::string& pattern : patterns.keys())
    exceptions.emplace_back(pattern, patterns.get(pattern, 0.0));
  return exceptions;
}

PeftSettings read_settings(const Config& config, const std::string& prefix) {
  PeftSettings settings{.kind = config.get<std::string>(prefix + "peft_type", "LORA"),
                        .rank = config.get(prefix + "r", 0.0),
                        .ranks = read_exceptions(config, prefix + "rank_pattern"),
                        .alphas = read_exceptions(config, prefix + "alpha_pattern"),
                        .is_rank_stabilised = config.get(prefix + "use_rslora", false),
                        .is_dora = config.get(prefix + "use_dora", false)};
  for (const char* key : {"alpha", "lora_alpha"}) {
    if (config.has(prefix + key)) settings.alpha = config.get(prefix + key, 0.0);
  }
  try {
    settings.initialisation = config.get<std::string>(prefix + "init_lora_weights", "");
  } catch (const InvalidArgument&) {
    settings.initialisation = "default";  // it is true or false unless it names a method
  }
  return settings;
}

}  // namespace

AdapterScaling::AdapterScaling(const WeightSet& adapter, const AdapterLayers& layers)
    : adapter_(adapter), has_alpha_tensors_(std::ranges::any_of(layers, [](const auto& entry) {
        return entry.second.has(AdapterRole::alpha);
      })) {
  if (adapter.first_file() == nullptr) return;
  read_metadata();
  if (!settings_) read_config_file(layers);
  if (!settings_) return;
  const std::string& kind = settings_->kind;
  require(kind == "LORA" || kind == "LOKR" || kind == "LOHA",
          "{} is an adapter of the kind {:.40}; SparSP reads LoRA, LoKr, LoHa and DoRA",
          adapter.origin(), kind);
  for (const char* method : {"pissa", "olora", "corda", "lora_ga"}) {
    require(!settings_->initialisation.starts_with(method),
            "{} was trained with init_lora_weights={}, which changes the model's own weights too; "
            "have PEFT convert it to a plain LoRA",
            adapter.origin(), method);
  }
  const bool has_magnitudes = std::ranges::any_of(layers, [](const auto& entry) {
    return entry.second.has(AdapterRole::row_magnitudes) ||
           entry.second.has(AdapterRole::dora_scale);
  });
  require(!settings_->is_dora || has_magnitudes,
          "{} is incomplete: it was trained as a DoRA, but has no magnitudes", adapter.origin());
}

void AdapterScaling::read_metadata() {
  const auto& metadata = adapter_.first_file()->metadata;
  // Diffusers' key, and finetrainers'.
  for (const char* key : {"lora_adapter_metadata", "lora_config"}) {
    const auto found = metadata.find(key);
    if (found == metadata.end()) continue;
    const Config config = Config::of(found->second, "the metadata of " + adapter_.origin());
    // A pipeline puts the name of its part before each setting, and a model alone does not.
    const bool is_of_pipeline = std::ranges::any_of(
        config.keys(), [](const std::string& name) { return name.starts_with("transformer."); });
    settings_ = read_settings(config, is_of_pipeline ? "transformer." : "");
    return;
  }
}

void AdapterScaling::read_config_file(const AdapterLayers& layers) {
  std::error_code error;
  const fs::path& given = adapter_.first_file()->path;
  // The hub's cache keeps the config beside a link, and a user's link leads to it.
  for (const fs::path& file : {fs::absolute(given, error), fs::canonical(given, error)}) {
    const fs::path path = file.parent_path() / "adapter_config.json";
    if (!fs::exists(path, error) || !(has_peft_name(file) || may_own_config(file, layers)))
      continue;
    const PeftSettings settings = read_settings(Config(path), "");
    const bool has_its_ranks =
        settings.rank == 0 || std::ranges::all_of(layers, [&](const auto& entry) {
          const AdapterLayer& layer = entry.second;
          if (!layer.has(AdapterRole::down)) return true;
          const Shape& shape = adapter_.tensors().at(layer.keys.at(AdapterRole::down)).shape;
          return !shape.empty() &&
                 static_cast<double>(shape[0]) == value_for(layer, settings.ranks, settings.rank);
        });
    require(has_its_ranks || !has_peft_name(file) || has_alpha_tensors_,
            "{} gives other ranks than {} has, so its alpha cannot be trusted; get the two from "
            "one run",
            path.string(), adapter_.origin());
    if (!has_its_ranks) continue;
    settings_ = settings;
    config_file_ = path;
    return;
  }
}

std::optional<double> AdapterScaling::number_in_metadata(const std::string& key) const {
  const auto& metadata = adapter_.first_file()->metadata;
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::nullopt : parse_number<double>(found->second);
}

double AdapterScaling::unchecked_scale_of(const AdapterLayer& layer, double rank) const {
  if (layer.has(AdapterRole::alpha))
    return rank == 0 ? 1 : only_number_in(adapter_, layer.keys.at(AdapterRole::alpha)) / rank;
  if (settings_) {
    // Unlike LyCORIS, PEFT scales a LoKr of whole matrices too.
    if (rank == 0) rank = value_for(layer, settings_->ranks, settings_->rank);
    if (rank == 0) return 1;
    return value_for(layer, settings_->alphas, settings_->alpha.value_or(rank)) /
           (settings_->is_rank_stabilised ? std::sqrt(rank) : rank);
  }
  if (rank == 0 || has_alpha_tensors_ || adapter_.first_file() == nullptr) return 1;
  for (const char* key : {"lora_alpha", "alpha"}) {
    if (const auto alpha = number_in_metadata(key)) return *alpha / rank;
  }
  // Converters to PEFT's keys multiply alpha in, as resizers do, and both keep kohya's metadata.
  const bool is_as_trained = number_in_metadata("ss_network_dim").value_or(rank) == rank &&
                             (!layer.has(AdapterRole::down) ||
                              layer.keys.at(AdapterRole::down).ends_with(".lora_down.weight"));
  return is_as_trained ? number_in_metadata("ss_network_alpha").value_or(rank) / rank : 1;
}

double AdapterScaling::scale_of(const AdapterLayer& layer, std::int64_t rank) const {
  const double scale = unchecked_scale_of(layer, static_cast<double>(rank));
  require(std::isfinite(static_cast<float>(scale)),
          "{} is damaged: the alpha of \"{:.200}\" is not a finite number", adapter_.origin(),
          layer.name);
  return scale;
}

}  // namespace sparsp
