#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Amounts as people read and write them.

namespace sparsp {

[[nodiscard]] std::string format_bytes(double bytes);
[[nodiscard]] inline std::string format_bytes(std::size_t bytes) {
  return format_bytes(static_cast<double>(bytes));
}
[[nodiscard]] std::string format_seconds(double seconds);

/// A positive number of GiB, or of the unit that follows. As on a card's box, GB means GiB.
[[nodiscard]] std::optional<std::uint64_t> parse_memory(std::string text);

}  // namespace sparsp
