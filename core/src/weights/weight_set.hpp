#pragma once

#include <functional>
#include <memory>

#include "weights/tensor_change.hpp"
#include "weights/weight_file.hpp"

namespace sparsp {

/// The weights of one part of a model. Copies share the mapped files.
class WeightSet {
 public:
  using Rename = std::function<std::string(const std::string&)>;

  /// One file, or a folder with a safetensors file or its shards. The scales and markers of
  /// 8-bit weights become part of those weights, and any other quantisation is refused.
  explicit WeightSet(const std::filesystem::path& path);
  /// The same from tensors in memory, which must outlast it.
  WeightSet(std::string origin, std::map<std::string, StoredTensor> tensors);
  /// Without files, for add() to fill.
  WeightSet() = default;

  void add(const std::string& name, StoredTensor tensor) { tensors_[name] = std::move(tensor); }
  [[nodiscard]] const std::string& origin() const { return origin_; }
  [[nodiscard]] const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  /// Null for tensors from memory.
  [[nodiscard]] const WeightFile* first_file() const {
    return files_.empty() ? nullptr : files_.front().get();
  }
  /// Every file that its tensors come from, and then those of its adapters.
  [[nodiscard]] std::span<const std::shared_ptr<const WeightFile>> files() const { return files_; }
  /// The adapter_config.json files that its adapters take their alpha from.
  [[nodiscard]] std::span<const std::filesystem::path> adapter_configs() const {
    return adapter_configs_;
  }
  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }

  /// The tensors that share the prefix of the first one whose name ends in `anchor`, without that
  /// prefix. Nothing if there is none.
  [[nodiscard]] std::optional<WeightSet> part_around(const std::string& anchor) const;
  void rename(const Rename& new_name);
  /// Replaces a fused tensor by equal slices of its first dimension.
  void split_rows(const std::string& name, const std::vector<std::string>& new_names);

  /// These throw InvalidArgument if the tensor is missing, has another shape or cannot be read.
  [[nodiscard]] const StoredTensor& find(const std::string& name) const;
  [[nodiscard]] const StoredTensor& find(const std::string& name, const Shape& shape) const;

  /// Keeps the files of an adapter, which hold the tensors of its changes. `config` may be empty.
  void add_adapter(const WeightSet& adapter, const std::filesystem::path& config);
  void add_change(const std::string& name, TensorChange change);
  [[nodiscard]] std::span<const TensorChange> changes_to(const std::string& name) const;

 private:
  std::string origin_;
  std::vector<std::shared_ptr<const WeightFile>> files_;
  std::vector<std::filesystem::path> adapter_configs_;
  std::map<std::string, StoredTensor> tensors_;
  std::map<std::string, std::vector<TensorChange>> changes_;
};

}  // namespace sparsp
