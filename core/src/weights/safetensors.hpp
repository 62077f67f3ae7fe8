#pragma once

#include "support/pending_file.hpp"
#include "weights/weight_file.hpp"

namespace sparsp {

[[nodiscard]] bool starts_as_safetensors(std::string_view contents);
/// Lists the tensors and metadata of the mapped file.
void read_safetensors(const std::string& origin, WeightFile& into);

struct NamedFloats {
  std::string name;
  Shape shape;
  std::span<const float> values;
};

void write_safetensors(PendingFile& file, const std::vector<NamedFloats>& tensors,
                       const std::map<std::string, std::string>& metadata);

}  // namespace sparsp
