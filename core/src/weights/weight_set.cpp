#include "weights/weight_set.hpp"

#include <algorithm>

#include "support/require.hpp"
#include "support/strings.hpp"
#include "weights/quantisation.hpp"
#include "weights/weight_folder.hpp"

namespace sparsp {

namespace fs = std::filesystem;

WeightSet::WeightSet(const fs::path& path) : origin_(path.string()) {
  std::error_code error;
  for (const fs::path& shard :
       fs::is_directory(path, error) ? weight_files_in(path) : std::set{path}) {
    auto file = std::make_shared<WeightFile>(shard);
    tensors_.merge(file->tensors);
    files_.push_back(std::move(file));
  }
  absorb_quantisation(tensors_, files_, origin_);
}

WeightSet::WeightSet(std::string origin, std::map<std::string, StoredTensor> tensors)
    : origin_(std::move(origin)), tensors_(std::move(tensors)) {
  absorb_quantisation(tensors_, files_, origin_);
}

std::optional<WeightSet> WeightSet::part_around(const std::string& anchor) const {
  std::optional<std::string> prefix;
  for (const auto& entry : tensors_) {
    std::string start = entry.first;
    const bool matches = remove_suffix(start, anchor) && (start.empty() || start.back() == '.');
    if (matches && (!prefix || start.size() < prefix->size())) prefix = start;
  }
  if (!prefix) return std::nullopt;
  WeightSet part = *this;
  std::erase_if(part.tensors_,
                [&](const auto& entry) { return !entry.first.starts_with(*prefix); });
  part.rename([skipped = prefix->size()](const std::string& name) { return name.substr(skipped); });
  return part;
}

void WeightSet::rename(const Rename& new_name) {
  std::map<std::string, StoredTensor> renamed;
  for (auto& [name, tensor] : tensors_) renamed[new_name(name)] = std::move(tensor);
  tensors_ = std::move(renamed);
}

void WeightSet::split_rows(const std::string& name, const std::vector<std::string>& new_names) {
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

const StoredTensor& WeightSet::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "{} has no tensor \"{}\", which the model calls for", origin_,
          name);
  require(
      found->second.is_readable(),
      "tensor \"{}\" in {} is {}; SparSP reads F32, F16, BF16, FP8, int8, Q8_0, Q4_0 to Q5_1 and "
      "Q2_K to Q6_K",
      name, origin_, found->second.type);
  return found->second;
}

const StoredTensor& WeightSet::find(const std::string& name, const Shape& shape) const {
  const StoredTensor& tensor = find(name);
  // GGML has four dimensions at most, and drops those of size 1.
  const bool is_folded = shape.size() > 2 && tensor.shape.size() != shape.size() &&
                         first_file() != nullptr && first_file()->is_gguf &&
                         element_count(tensor.shape) == element_count(shape);
  if (tensor.shape != shape && !is_folded) {
    reject("tensor \"{}\" in {} has shape {}, but the model calls for {}", name, origin_,
           describe(tensor.shape), describe(shape));
  }
  return tensor;
}

void WeightSet::add_adapter(const WeightSet& adapter, const fs::path& config) {
  files_.insert(files_.end(), adapter.files_.begin(), adapter.files_.end());
  if (!config.empty()) adapter_configs_.push_back(config);
}

void WeightSet::add_change(const std::string& name, TensorChange change) {
  changes_[name].push_back(std::move(change));
}

std::span<const TensorChange> WeightSet::changes_to(const std::string& name) const {
  const auto found = changes_.find(name);
  return found == changes_.end() ? std::span<const TensorChange>() : found->second;
}

}  // namespace sparsp
