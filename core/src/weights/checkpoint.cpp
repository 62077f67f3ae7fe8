#include "weights/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/config.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> shards_listed_in(const fs::path& index) {
  const Config places = Config(index).section("weight_map");
  std::set<fs::path> shards;
  for (const std::string& tensor : places.keys()) {
    const fs::path name = places.get<std::string>(tensor, "");
    require(name == name.filename(), "{} lists the shard \"{}\", which is outside its folder",
            index.string(), name.string());
    shards.insert(index.parent_path() / name);
  }
  return shards;
}

std::set<fs::path> find_files(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(name);  // macOS leaves "._" twins in archives
  }
  require(!error, "cannot read {}: {}", folder.string(), error.message());
  // The shortest name is the plain one; "model.fp16.safetensors" serves when it is alone.
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  const auto first_with = [&](std::string_view part, std::string_view ending) {
    return std::ranges::find_if(names, [&](const std::string& name) {
      return name.find(part) != std::string::npos && name.ends_with(ending);
    });
  };
  if (const auto index = first_with(".safetensors.index.", "json"); index != names.end()) {
    return shards_listed_in(folder / *index);
  }
  if (const auto single = first_with("", ".safetensors"); single != names.end()) {
    require(single->find("-of-") == std::string::npos,
            "{} has shards but no .safetensors.index.json; download it again", folder.string());
    return {folder / *single};
  }
  const bool has_pickle = first_with("", ".bin") != names.end();
  reject("{} has no .safetensors file{}", folder.string(),
         has_pickle ? "; its .bin file is a pickle, which could run code and is never opened" : "");
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& path) : origin_(path.string()) {
  std::error_code error;
  for (const fs::path& shard : fs::is_directory(path, error) ? find_files(path) : std::set{path}) {
    auto file = std::make_shared<WeightFile>(shard);
    tensors_.merge(file->tensors);
    files_.push_back(std::move(file));
  }
  absorb_scales();
}

void Checkpoint::absorb_scales() {
  std::erase_if(tensors_, [&](const auto& entry) {
    const auto& [name, tensor] = entry;
    std::string layer = name;
    if (!remove_suffix(layer, ".scale_weight") && !remove_suffix(layer, ".weight_scale")) {
      // Markers, and the scales of inputs, which only products in FP8 have a use for.
      return name.ends_with("scaled_fp8") || name.ends_with(".comfy_quant") ||
             name.ends_with(".scale_input") || name.ends_with(".input_scale");
    }
    const auto weight = tensors_.find(layer + ".weight");
    if (weight == tensors_.end()) return false;
    require(
        weight->second.is_readable() && tensor.is_readable() && element_count(tensor.shape) == 1,
        "{} stores \"{}\" as {} with scales of shape {}; SparSP reads FP8 with one scale a tensor, "
        "and GGUF",
        origin_, layer, weight->second.type, describe(tensor.shape));
    weight->second.scale = tensor.floats()[0];
    require(std::isfinite(weight->second.scale), "{} is damaged: \"{}\" is not a number", origin_,
            name);
    return true;
  });
}

std::optional<Checkpoint> Checkpoint::part_around(const std::string& anchor) const {
  std::optional<std::string> prefix;
  for (const auto& entry : tensors_) {
    std::string start = entry.first;
    const bool matches = remove_suffix(start, anchor) && (start.empty() || start.back() == '.');
    if (matches && (!prefix || start.size() < prefix->size())) prefix = start;
  }
  if (!prefix) return std::nullopt;
  Checkpoint part = *this;
  std::erase_if(part.tensors_,
                [&](const auto& entry) { return !entry.first.starts_with(*prefix); });
  part.rename([skipped = prefix->size()](const std::string& name) { return name.substr(skipped); });
  return part;
}

void Checkpoint::rename(const Rename& new_name) {
  std::map<std::string, StoredTensor> renamed;
  for (auto& [name, tensor] : tensors_) renamed[new_name(name)] = std::move(tensor);
  tensors_ = std::move(renamed);
}

void Checkpoint::split_rows(const std::string& name, const std::vector<std::string>& new_names) {
  const StoredTensor fused = find(name);
  const std::int64_t parts = std::ssize(new_names);
  const std::int64_t block = layout_of(fused.encoding()).values;
  require(!fused.shape.empty() && fused.shape[0] % parts == 0 &&
              element_count(fused.shape) % (parts * block) == 0,
          "tensor \"{}\" in {} has shape {}, which does not divide into {} parts", name, origin_,
          describe(fused.shape), parts);
  tensors_.erase(name);
  const std::int64_t rows = fused.shape[0] / parts;
  for (std::int64_t part = 0; part < parts; ++part)
    tensors_[new_names[part]] = fused.row_range(part * rows, rows);
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "{} has no tensor \"{}\", which the model calls for", origin_,
          name);
  require(found->second.is_readable(),
          "tensor \"{}\" in {} is {}; SparSP reads F32, F16, BF16, FP8, Q8_0, Q4_0 to Q5_1 and "
          "Q2_K to Q6_K",
          name, origin_, found->second.type);
  return found->second;
}

const StoredTensor& Checkpoint::find(const std::string& name, const Shape& shape) const {
  const StoredTensor& tensor = find(name);
  // GGML has four dimensions at most, and drops those of size 1.
  const bool is_folded = first_file().is_gguf && shape.size() > 2 &&
                         tensor.shape.size() != shape.size() &&
                         element_count(tensor.shape) == element_count(shape);
  if (tensor.shape != shape && !is_folded) {
    reject("tensor \"{}\" in {} has shape {}, but the model calls for {}", name, origin_,
           describe(tensor.shape), describe(shape));
  }
  return tensor;
}

void Checkpoint::add_change(const std::string& name, TensorChange change,
                            const Checkpoint& source) {
  if (files_.back() != source.files_.back())
    files_.insert(files_.end(), source.files_.begin(), source.files_.end());
  changes_[name].push_back(std::move(change));
}

std::span<const TensorChange> Checkpoint::changes_to(const std::string& name) const {
  const auto found = changes_.find(name);
  return found == changes_.end() ? std::span<const TensorChange>() : found->second;
}

}  // namespace sparsp
