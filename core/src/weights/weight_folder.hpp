#pragma once

#include <filesystem>
#include <set>

namespace sparsp {

/// The safetensors file of a folder, or its shards. Throws InvalidArgument if there is none, or if
/// the folder holds several sets of weights and none has the name of a model's own.
[[nodiscard]] std::set<std::filesystem::path> weight_files_in(const std::filesystem::path& folder);

}  // namespace sparsp
