#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "sparsp/names.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

// Options that several commands share.

namespace sparsp::cli {

/// Stricter than CLI11's own, which reads 010 as 8 and lets a negative seed wrap around.
template <typename Number, typename Target>
CLI::Option* add_number(CLI::App* command, const std::string& flag, Target& target,
                        const std::string& help) {
  const auto store = [&target, flag](const std::string& text) {
    const auto value = parse_number<Number>(text);
    const std::string kind =
        std::is_unsigned_v<Number> ? "a whole number from 0 up" : "a whole number";
    if (!value)
      reject("{} is \"{}\"; it must be {}", flag, text,
             std::is_integral_v<Number> ? kind : "a number");
    const Number number = *value;
    target = number;
  };
  return command->add_option_function<std::string>(flag, store, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

template <typename Value, typename Target>
CLI::Option* add_choice(CLI::App* command, const std::string& flag, Target& target,
                        const std::string& help) {
  std::string choices;
  for (const auto& entry : names_like(Value()))
    choices += (choices.empty() ? "" : "|") + entry.first;
  const auto store = [&target, flag, choices](const std::string& text) {
    const std::optional<Value> value = value_named<Value>(text);
    if (!value) reject("{} is \"{}\"; it must be one of {}", flag, text, choices);
    const Value chosen = *value;
    target = chosen;
  };
  return command->add_option_function<std::string>(flag, store, help)->type_name(choices);
}

CLI::Option* add_path(CLI::App* command, const std::string& flag, std::filesystem::path& target,
                      const std::string& help);
void add_json(CLI::App* command, bool& json);
void add_size_options(CLI::App* command, Request& request);
void add_placement_options(CLI::App* command, Hardware& hardware);
void add_hardware_options(CLI::App* command, Hardware& hardware);
void add_model_files(CLI::App* command, ModelFiles& files);
/// The model with its files, the output, and the limit on memory.
void add_video_options(CLI::App* command, VideoOptions& options);

/// Of most options the last counts, but several of these would ask for several videos.
void require_given_once(const CLI::App& command, std::initializer_list<const char*> flags);
/// The words that would give these options again.
[[nodiscard]] std::vector<std::string> arguments_for(const CLI::App& command,
                                                     std::initializer_list<const char*> flags);

}  // namespace sparsp::cli
