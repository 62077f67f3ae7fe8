#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "support/units.hpp"

namespace sparsp::cli {

using Document = nlohmann::ordered_json;

// Messages go to standard error, each as one line.
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);
[[nodiscard]] const std::vector<std::string>& logged_warnings();
/// Logs it. After print_errors_as_json() it is also the result, unless one was printed.
void end_with_error(std::string_view message, int status);
void print_errors_as_json();
void be_quiet();
[[nodiscard]] bool is_quiet();

/// Escapes control characters, so that text from a file or a user cannot steer the terminal.
[[nodiscard]] std::string printable(std::string_view text);
/// Bytes that are not UTF-8, as in some file names, become U+FFFD.
[[nodiscard]] std::string to_text(const Document& document, int indent = -1);
/// One word for a POSIX shell.
[[nodiscard]] std::string quoted_for_shell(const std::string& word);

// Results go to standard output.
void print_json(const Document& document);
/// The first column is set left, and the others right unless `is_text`.
void print_table(const std::vector<std::vector<std::string>>& rows, bool is_text = false);

}  // namespace sparsp::cli
