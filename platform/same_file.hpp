#pragma once

#include <filesystem>
#include <vector>

namespace sparsp {

/// Through any spelling or link, and whether or not the file exists yet. False if either is empty.
[[nodiscard]] bool is_same_file(const std::filesystem::path& first,
                                const std::filesystem::path& second);

/// Throws InvalidArgument if an output would land on an input, or on another output.
void require_apart(const std::vector<std::filesystem::path>& outputs,
                   const std::vector<std::filesystem::path>& inputs);

}  // namespace sparsp
