#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "support/mapped_file.hpp"
#include "support/pending_file.hpp"
#include "weights/stored_tensor.hpp"

namespace sparsp {

struct SafetensorsFile {
  /// Checks the header against the file's size, and reads no tensor.
  explicit SafetensorsFile(const std::filesystem::path& path);

  MappedFile file;
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

struct NamedFloats {
  std::string name;
  Shape shape;
  std::span<const float> values;
};

void write_safetensors(PendingFile& file, const std::vector<NamedFloats>& tensors,
                       const std::map<std::string, std::string>& metadata);

}  // namespace sparsp
