#include "weights/quantisation.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "support/json.hpp"
#include "support/numbers.hpp"
#include "support/strings.hpp"
#include "weights/nvfp4.hpp"

namespace sparsp {
namespace {

/// How a tensor's name ends, and the scheme that this gives away.
constexpr std::array<std::pair<std::string_view, std::string_view>, 19> kOtherSchemes{
    {{".weight_scale_2", "NVFP4"},
     {".weight_global_scale", "NVFP4"},
     {".weight_scale_inv", "block scales"},
     {".pre_quant_scale", "AWQ"},
     {".wscales", "SVDQuant"},
     {".wtscale", "SVDQuant"},
     {".smooth_factor", "SVDQuant"},
     {".qzeros", "GPTQ or AWQ"},
     {".weight_packed", "compressed-tensors"},
     {"zero_point", "zero points"},
     {".weight.absmax", "bitsandbytes"},
     {".quant_state.bitsandbytes__nf4", "bitsandbytes"},
     {".quant_state.bitsandbytes__fp4", "bitsandbytes"},
     {".SCB", "bitsandbytes"},
     {".weight._data", "Quanto"},
     {".weight._scale", "Quanto"},
     {"._weight_qdata", "TorchAO"},
     {".weight_s_rel", "W4A8"},
     {".W_q", "HQQ"}}};

constexpr std::array<std::string_view, 3> kKnownFormats{"float8_e4m3fn", "float8_e5m2",
                                                        "int8_tensorwise"};
constexpr int kUsualRotationGroup = 256;

bool has_eight_bits(const StoredTensor& tensor) {
  return tensor.type == "I8" || tensor.type == "F8_E4M3" || tensor.type == "F8_E5M2";
}

/// Whether `name` is `ending`, or that under a prefix.
bool ends_with_path(std::string_view name, std::string_view ending) {
  return name.ends_with(ending) &&
         (name.size() == ending.size() || name[name.size() - ending.size() - 1] == '.');
}

class QuantisationReader {
 public:
  QuantisationReader(std::map<std::string, StoredTensor>& tensors, const std::string& origin)
      : tensors_(tensors), origin_(origin) {}

  void read_header(const WeightFile& file) {
    const auto found = file.metadata.find("_quantization_metadata");
    if (found == file.metadata.end()) return;
    const std::string name = "the quantisation metadata of " + origin_;
    const Json header = parse_json(found->second, name);
    if (!header.contains("layers")) return;
    require(header["layers"].is_object(), "\"layers\" in {} must be an object", name);
    for (const auto& [layer, marker] : header["layers"].items())
      read_marker(layer, marker.is_string() ? Json{{"format", marker}} : marker);
  }

  void read_tensors() {
    // Markers come first, since they name a format best.
    take(".comfy_quant", [&](const std::string& layer, const StoredTensor& marker) {
      const std::string_view text = marker.bytes.substr(0, marker.bytes.find('\0'));
      read_marker(layer, parse_json(text, marker_name(layer)));
    });
    for (const std::string& layer : nvfp4_layers_) absorb_nvfp4(layer, tensors_, origin_);
    for (const auto& entry : tensors_) {
      for (const auto& [ending, scheme] : kOtherSchemes) {
        if (entry.first.ends_with(ending)) refuse(scheme, entry.first);
      }
    }
    for (const char* ending : {".weight_scale", ".scale_weight"})
      take(ending, std::bind_front(&QuantisationReader::read_scale, this, ending));
    // Only products in 8 bits have a use for the scales of inputs.
    for (const char* ending : {"scaled_fp8", ".scale_input", ".input_scale"})
      take(ending, [](const std::string&, const StoredTensor&) {});
    for (const auto& [name, tensor] : tensors_) check_rest(name, tensor);
  }

 private:
  [[noreturn]] void refuse(std::string_view scheme, const std::string& example) const {
    reject(
        "{} is quantised with {} (\"{}\"), which SparSP does not read; get its FP8, int8, GGUF or "
        "16-bit version",
        origin_, scheme.substr(0, 80), example);
  }

  [[nodiscard]] std::string marker_name(const std::string& layer) const {
    return fmt::format("the quantisation marker of \"{}\" in {}", layer, origin_);
  }

  template <typename Read>
  void take(std::string_view ending, const Read& read) {
    std::erase_if(tensors_, [&](const auto& entry) {
      std::string layer = entry.first;
      if (!remove_suffix(layer, ending)) return false;
      read(layer, entry.second);
      return true;
    });
  }

  void read_marker(const std::string& layer, const Json& marker) {
    const int group = interpret_json(marker_name(layer), [&] {
      // Some writers nest the settings.
      Json settings = marker.value("params", Json());
      settings.update(marker);
      const auto format = settings.value("format", std::string(kKnownFormats[0]));
      if (format == "nvfp4") {
        nvfp4_layers_.insert(layer);
      } else if (std::ranges::count(kKnownFormats, format) == 0) {
        refuse(format, layer);
      }
      for (const auto& [key, value] : settings.items()) {
        const bool is_rotation = key.ends_with("rot") || key.starts_with("rotat") ||
                                 key.find("hadamard") != std::string::npos;
        if (is_rotation && key != "convrot" && !value.is_null() && value != false)
          refuse(key, layer);
      }
      return settings.value("convrot", false)
                 ? settings.value("convrot_groupsize", kUsualRotationGroup)
                 : 1;
    });
    if (group == 1) return;
    StoredTensor& weight = marked_weight(layer);
    const auto size = static_cast<unsigned>(group);
    require(group > 1 && std::has_single_bit(size) && std::countr_zero(size) % 2 == 0,
            "{} has ConvRot groups of {}, which is no power of 4", marker_name(layer), group);
    require(has_eight_bits(weight) && weight.shape.size() == 2 && weight.shape[1] % group == 0 &&
                (weight.rotation_group == 1 || weight.rotation_group == group),
            "{} has ConvRot groups of {}, which do not fit its {} weight of shape {}",
            marker_name(layer), group, weight.type, describe(weight.shape));
    weight.rotation_group = group;
  }

  /// Repacking a file adds or strips the prefix of its tensors, and leaves its header as it was.
  StoredTensor& marked_weight(const std::string& layer) {
    const std::string wanted = layer + ".weight";
    if (tensors_.contains(wanted)) return tensors_.at(wanted);
    std::vector<StoredTensor*> found;
    for (auto& [name, tensor] : tensors_) {
      if (ends_with_path(name, wanted) || ends_with_path(wanted, name)) found.push_back(&tensor);
    }
    require(found.size() == 1, "{} calls for ConvRot, but {} weights have that name",
            marker_name(layer), found.size());
    return *found[0];
  }

  void read_scale(const char* ending, const std::string& layer, const StoredTensor& scale) {
    const std::string name = layer + ending;
    const auto found = tensors_.find(layer + ".weight");
    require(found != tensors_.end(),
            "{} has the scale \"{}\", but no weight for it; download it again", origin_, name);
    StoredTensor& weight = found->second;
    if (!weight.is_readable() || layout_of(weight.encoding()).values > 1)
      refuse(fmt::format("scaled {} weights", weight.type), found->first);
    const std::int64_t count = element_count(scale.shape);
    const bool is_per_row = weight.shape.size() > 1 && !scale.shape.empty() &&
                            scale.shape[0] == count && count == weight.shape[0];
    if (count != 1 && !is_per_row) {
      refuse(fmt::format("block scales, {} for a weight of {}", describe(scale.shape),
                         describe(weight.shape)),
             name);
    }
    if (!scale.is_readable() || scale.type == "I8") refuse(scale.type + " scales", name);
    std::vector<float> values = scale.floats();
    require(are_finite(values), "{} is damaged: \"{}\" is not a number", origin_, name);
    // Files that serve two loaders hold the scale under both names.
    const auto [earlier, is_first] = scales_.emplace(found->first, scale);
    require(is_first || earlier->second.floats() == values,
            "{} has two different scales for \"{}\"", origin_, found->first);
    if (count == 1) {
      weight.scale = values[0];
    } else {
      weight.row_scales = std::make_shared<std::vector<float>>(std::move(values));
    }
  }

  void check_rest(const std::string& name, const StoredTensor& tensor) const {
    if (tensor.type == "I8" && element_count(tensor.shape) > 1 && !scales_.contains(name))
      refuse("int8 that has no scale", name);
    // Whatever else lies beside an 8-bit weight may be needed to restore it.
    const std::size_t dot = name.rfind('.');
    if (dot == std::string::npos) return;
    const std::string leaf = name.substr(dot + 1);
    if (leaf.find("scale") == std::string::npos && leaf.find("zero") == std::string::npos &&
        !leaf.starts_with("weight_"))
      return;
    const auto weight = tensors_.find(name.substr(0, dot) + ".weight");
    if (weight != tensors_.end() && has_eight_bits(weight->second) &&
        weight->second.shape.size() > 1)
      refuse("scales of an unknown kind", name);
  }

  std::map<std::string, StoredTensor>& tensors_;
  const std::string& origin_;
  std::set<std::string> nvfp4_layers_;
  std::map<std::string, StoredTensor> scales_;  ///< By the name of their weight.
};

}  // namespace

void absorb_quantisation(std::map<std::string, StoredTensor>& tensors,
                         std::span<const std::shared_ptr<const WeightFile>> files,
                         const std::string& origin) {
  QuantisationReader reader(tensors, origin);
  for (const auto& file : files) reader.read_header(*file);
  reader.read_tensors();
}

}  // namespace sparsp
