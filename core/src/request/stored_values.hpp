#pragma once

#include "sparsp/options.hpp"

// What of its settings a run stores. They are resolved by then, so that no later default can change
// what it means.

namespace sparsp {

/// With the names of its pictures in place of their files.
[[nodiscard]] RunSettings settings_of(const Request& request);

[[nodiscard]] OptionValues stored_values(const RunSettings& settings);

/// The same with only the names of files. Videos and latents get passed around.
[[nodiscard]] OptionValues shared_values(const RunSettings& settings);

/// Without prompts and files, since recordings go into bug reports.
[[nodiscard]] std::map<std::string, std::string> recorded_values(const RunSettings& settings);

/// Those of the request that two runs with one result have alike. Of a file, only that there is
/// one: its contents count, and not its place.
[[nodiscard]] OptionValues compared_values(const RunSettings& settings);

}  // namespace sparsp
