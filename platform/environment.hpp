#pragma once

#include <filesystem>
#include <optional>
#include <string>

// What the system says of this process and its user.

namespace sparsp {

/// Nothing for a variable that is unset or empty.
[[nodiscard]] std::optional<std::string> read_variable(const char* name);

[[nodiscard]] std::filesystem::path home_folder();
[[nodiscard]] std::filesystem::path cache_folder();
/// For what a program remembers, and could do without.
[[nodiscard]] std::filesystem::path state_folder();

/// That of the shared library or program that this function is linked into.
[[nodiscard]] std::filesystem::path binary_folder();

[[nodiscard]] bool has_nvidia_driver();
[[nodiscard]] bool is_error_output_a_terminal();

}  // namespace sparsp
