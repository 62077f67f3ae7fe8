#include "platform/host_memory.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>

#include "support/strings.hpp"

namespace sparsp {
namespace {

/// The number behind `label` at the start of a line, or else the first one in the file.
std::optional<std::size_t> number_in(const std::filesystem::path& path,
                                     std::string_view label = {}) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!remove_prefix(line, label)) continue;
    line.erase(0, line.find_first_not_of(" \t"));
    return parse_number<std::size_t>(line.substr(0, line.find(' ')));
  }
  return std::nullopt;
}

/// The least that the control group, or one above it, has left.
std::size_t left_in_group(const std::filesystem::path& root, std::filesystem::path group,
                          const char* limit_file, const char* used_label) {
  std::size_t left = SIZE_MAX;
  for (;; group = group.parent_path()) {
    if (const auto limit = number_in(root / group / limit_file)) {
      const std::size_t used = number_in(root / group / "memory.stat", used_label).value_or(0);
      left = std::min(left, *limit - std::min(used, *limit));
    }
    if (group.empty()) return left;
  }
}

}  // namespace

std::size_t free_host_bytes() {
  constexpr std::size_t kUnknownKibibytes = std::size_t{1} << 40U;
  std::size_t free = number_in("/proc/meminfo", "MemAvailable:").value_or(kUnknownKibibytes) << 10U;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() != 3) continue;
    const auto group = std::filesystem::path(fields[2]).relative_path();
    if (fields[1].empty())
      free = std::min(free, left_in_group("/sys/fs/cgroup", group, "memory.max", "anon "));
    if (fields[1] == "memory")
      free = std::min(free, left_in_group("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes",
                                          "total_rss "));
  }
  return free;
}

}  // namespace sparsp
