#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace sparsp {

constexpr const char* kExtraPathsFile = "extra_model_paths.yaml";

/// The folders that ComfyUI's extra_model_paths.yaml adds, by kind, such as "vae". Throws
/// InvalidArgument if the file is not one that ComfyUI would read.
[[nodiscard]] std::multimap<std::string, std::filesystem::path> read_extra_paths(
    const std::filesystem::path& file);

}  // namespace sparsp
