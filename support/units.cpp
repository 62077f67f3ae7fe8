#include "support/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/strings.hpp"

namespace sparsp {

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  const int unit = std::min(4, static_cast<int>(std::log2(bytes) / 10));
  return fmt::format("{:.1f} {}iB", bytes / std::pow(1024, unit), "KMGT"[unit - 1]);
}

std::string format_seconds(double seconds) {
  if (seconds < 1) return fmt::format("{:.3g} ms", seconds * 1000);
  if (seconds < 100) return fmt::format("{:.3g} s", seconds);
  const auto whole = std::lround(seconds);
  return whole < 3600 ? fmt::format("{} min {:02} s", whole / 60, whole % 60)
                      : fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::optional<std::uint64_t> parse_memory(std::string text) {
  constexpr double kMostBytes = 1e18;
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool has_unit = remove_suffix(text, "ib") || remove_suffix(text, "b");
  const std::size_t power =
      text.empty() ? std::string::npos : std::string_view("kmgt").find(text.back());
  if (power == std::string::npos && has_unit) return std::nullopt;
  if (power != std::string::npos) text.pop_back();
  remove_suffix(text, " ");
  const double bytes = parse_number<double>(text).value_or(0) *
                       std::pow(1024, power == std::string::npos ? 3 : power + 1);
  return bytes >= 1 && bytes <= kMostBytes ? std::optional(static_cast<std::uint64_t>(bytes))
                                           : std::nullopt;
}

}  // namespace sparsp
