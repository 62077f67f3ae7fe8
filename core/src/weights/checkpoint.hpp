#pragma once

#include <filesystem>
#include <map>

#include "weights/safetensors.hpp"

namespace sparsp {

/// The weights of one part of a model, in one safetensors file or in shards.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  [[nodiscard]] const std::string& origin() const { return origin_; }
  [[nodiscard]] const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  /// Throws InvalidArgument if the tensor is missing, has another shape or cannot be read.
  [[nodiscard]] const StoredTensor& find(const std::string& name, const Shape& shape) const;

 private:
  std::string origin_;
  std::vector<MappedFile> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace sparsp
