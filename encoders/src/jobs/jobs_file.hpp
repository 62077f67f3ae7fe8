#pragma once

#include "sparsp/options.hpp"

namespace sparsp {

/// Each job's options, from a JSON list of objects or from one object a line.
[[nodiscard]] std::vector<OptionValues> read_jobs_file(const std::filesystem::path& path);

/// "-" is standard input.
[[nodiscard]] std::string read_prompt_file(const std::filesystem::path& path);

}  // namespace sparsp
