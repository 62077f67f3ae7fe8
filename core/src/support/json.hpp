#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/require.hpp"

namespace sparsp {

using Json = nlohmann::json;

/// Parses one JSON object. `origin` names it in the InvalidArgument thrown for anything else.
[[nodiscard]] Json parse_json(std::string_view text, const std::string& origin);

/// Reads a file that holds one JSON object, gzipped or not.
[[nodiscard]] Json read_json(const std::filesystem::path& path);

/// Runs `read`, and turns the JSON library's complaints into an InvalidArgument about `origin`.
template <typename Read>
auto interpret_json(const std::string& origin, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    reject("{} is malformed: {}", origin, detail.substr(detail.find(']') + 2, 200));
  }
}

}  // namespace sparsp
