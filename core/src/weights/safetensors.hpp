#pragma once

#include "platform/pending_file.hpp"
#include "weights/weight_file.hpp"

namespace sparsp {

/// 0 for a type that we do not know, whose tensors can be listed but not read.
[[nodiscard]] std::uint64_t element_bytes(const std::string& type);

[[nodiscard]] bool starts_as_safetensors(std::string_view contents);
/// Lists the tensors and metadata of the mapped file.
void read_safetensors(const std::string& origin, WeightFile& into);

using NamedTensors = std::vector<std::pair<std::string, StoredTensor>>;

void write_safetensors(PendingFile& file, const NamedTensors& tensors,
                       const std::map<std::string, std::string>& metadata);

}  // namespace sparsp
