#include "models/finding/extra_paths.hpp"

#include <yaml-cpp/yaml.h>

#include "platform/environment.hpp"
#include "platform/mapped_file.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

/// Files that began on Windows have backslashes.
std::filesystem::path expanded_path(const std::string& text) {
  std::string path;
  for (const std::string& part : split_at_matches(text, R"(^~(?=/|$)|\$\w+|\$\{\w+\})", true)) {
    const std::string name = part.starts_with('$') ? replace_matches(part, "[${}]", "") : "";
    path += part == "~" ? home_folder().string() : read_variable(name.c_str()).value_or(part);
  }
  return replace_all(path, "\\", "/");
}

}  // namespace

std::multimap<std::string, std::filesystem::path> read_extra_paths(
    const std::filesystem::path& file) {
  std::multimap<std::string, std::filesystem::path> folders;
  try {
    for (const auto& section : YAML::Load(std::string(MappedFile(file).contents()))) {
      const YAML::Node& kinds = section.second;
      if (kinds.IsNull()) continue;
      const auto base = kinds["base_path"].as<std::string>("");
      for (const auto& entry : kinds) {
        if (entry.second.IsNull()) continue;
        for (const std::string& line : split(entry.second.as<std::string>(), '\n')) {
          require(is_valid_utf8(base + line), "{} is not in UTF-8", file.string());
          if (line.empty()) continue;
          folders.emplace(
              entry.first.as<std::string>(),
              (file.parent_path() / expanded_path(base) / expanded_path(line)).lexically_normal());
        }
      }
    }
  } catch (const YAML::Exception& error) {
    reject("cannot read {}{}: {}", file.string(),
           error.mark.is_null() ? "" : fmt::format(", line {}", error.mark.line + 1), error.msg);
  }
  return folders;
}

}  // namespace sparsp
