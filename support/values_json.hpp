#pragma once

#include <map>
#include <vector>

#include "support/json.hpp"

// Options' values in JSON: a text each, or a list of them. JSON has no strings for file names that
// are not UTF-8, so those become lists of bytes.

namespace sparsp {

/// As in sparsp/options.hpp.
using OptionValues = std::map<std::string, std::vector<std::string>>;

[[nodiscard]] Json values_as_json(const OptionValues& values);
[[nodiscard]] OptionValues values_from_json(const Json& json);
[[nodiscard]] std::string text_from_json(const Json& json);

}  // namespace sparsp
