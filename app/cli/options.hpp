#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

// Options that several commands share.

namespace sparsp::cli {

/// Stricter than CLI11's own, which reads 010 as 8 and lets a negative seed wrap around.
template <typename Number, typename Target>
CLI::Option* add_number(CLI::App* command, const std::string& flag, Target& target,
                        const std::string& help) {
  const auto store = [&target, flag](const std::string& text) {
    target = require_number<Number>(flag, text);
  };
  return command->add_option_function<std::string>(flag, store, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

CLI::Option* add_path(CLI::App* command, const std::string& flag, std::filesystem::path& target,
                      const std::string& help);
void add_json(CLI::App* command, bool& json);
/// Those of the library's table that the command takes. Without `settings`, given_options() has
/// them.
void add_table_options(CLI::App* command, RunSettings* settings);
/// The values of the table's options, and of those `others`.
[[nodiscard]] OptionValues given_options(const CLI::App& command,
                                         const std::vector<std::string>& others);
/// Runs `work`, and spells an option that it refuses as a flag.
void naming_flags(const std::function<void()>& work);

/// Of most options the last counts, but several of these would ask for several videos.
void require_one_output(const CLI::App& command);
/// The words that would give these options again.
[[nodiscard]] std::vector<std::string> arguments_for(const CLI::App& command,
                                                     const std::vector<std::string>& flags);

}  // namespace sparsp::cli
