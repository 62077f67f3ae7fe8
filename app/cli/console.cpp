#include "console.hpp"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/strings.hpp"

namespace sparsp::cli {
namespace {

spdlog::logger& logger() {
  static const auto instance = spdlog::stderr_color_mt("sparsp");
  return *instance;
}

void log(spdlog::level::level_enum level, const char* pattern, std::string_view message) {
  logger().set_pattern(pattern);
  logger().log(level, "{}", printable(message));
}

std::vector<std::string> warnings_so_far;
bool prints_errors_as_json = false;
bool has_printed_json = false;

}  // namespace

void log_info(std::string_view message) { log(spdlog::level::info, "%v", message); }
void log_warning(std::string_view message) {
  warnings_so_far.emplace_back(message);
  log(spdlog::level::warn, "%^warning:%$ %v", message);
}
const std::vector<std::string>& logged_warnings() { return warnings_so_far; }
void log_error(std::string_view message) { log(spdlog::level::err, "%^error:%$ %v", message); }
void end_with_error(std::string_view message, int status) {
  log_error(message);
  if (prints_errors_as_json && !has_printed_json)
    print_json({{"error", message}, {"status", status}});
}
void print_errors_as_json() { prints_errors_as_json = true; }
void be_quiet() { logger().set_level(spdlog::level::warn); }
bool is_quiet() { return !logger().should_log(spdlog::level::info); }

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= 0x20 && code != 0x7F) {
      result += c;
    } else {
      result += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", code);
    }
  }
  return result;
}

std::string to_text(const Document& document, int indent) {
  return document.dump(indent, ' ', false, Document::error_handler_t::replace);
}

std::string quoted_for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_@%+=:,./-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return fmt::format("'{}'", replace_all(word, "'", R"('\'')"));
}

void print_json(const Document& document) {
  has_printed_json = true;
  fmt::print("{}\n", to_text(document));
}

void print_table(const std::vector<std::vector<std::string>>& rows, bool is_text) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      line += (i == 0 || is_text ? row[i] + gap : gap + row[i]) + "  ";
    }
    fmt::print("{}\n", printable(line.substr(0, line.find_last_not_of(' ') + 1)));
  }
}

}  // namespace sparsp::cli
