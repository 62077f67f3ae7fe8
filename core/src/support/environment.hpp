#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace sparsp {

/// Nothing for a variable that is unset or empty.
[[nodiscard]] inline std::optional<std::string> read_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library sets none
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace sparsp
