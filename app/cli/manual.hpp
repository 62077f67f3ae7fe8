#pragma once

#include <CLI/CLI.hpp>

// The parser's own commands and options, in other forms, on standard output.

namespace sparsp::cli {

/// docs/options.md
void print_options_page(const CLI::App& app);
void print_man_page(const CLI::App& app);
void print_bash_completion(const CLI::App& app);

}  // namespace sparsp::cli
