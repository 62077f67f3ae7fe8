#pragma once

#include <filesystem>
#include <vector>

namespace sparsp {

/// Where the symbolic links at `path` end, even if nothing is there yet.
[[nodiscard]] std::filesystem::path follow_links(std::filesystem::path path);

/// Whether `path` leads to a pipe, a character device, or an open descriptor such as /dev/stdout.
[[nodiscard]] bool is_stream(const std::filesystem::path& path);

/// Makes those that the files go into. A failure shows when a file is opened.
void make_folders_for(const std::vector<std::filesystem::path>& files);

/// "a.2.mp4" for "a.mp4" and 2. A name that would be too long loses the end of its stem.
[[nodiscard]] std::filesystem::path backup_path(const std::filesystem::path& path, int number);

/// False if `to` exists or `from` does not. Throws std::system_error for other failures.
[[nodiscard]] bool rename_no_replace(const std::filesystem::path& from,
                                     const std::filesystem::path& to);

}  // namespace sparsp
