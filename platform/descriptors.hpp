#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>

namespace sparsp {

/// An exclusive advisory lock on a file or a folder that exists, as `flock` takes it. Where the
/// file system has none, or the path cannot be opened, it holds nothing.
class FileLock {
 public:
  /// While another process has the lock, asks `keeps_waiting` every few milliseconds.
  FileLock(const std::filesystem::path& path, const std::function<bool()>& keeps_waiting);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  explicit FileLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

/// Waits until a file's contents, or a folder's names, are on the disk, if its file system can say.
void sync_to_disk(const std::filesystem::path& path);

[[nodiscard]] bool is_readable_file(const std::filesystem::path& path);

/// The most that this process may have open.
[[nodiscard]] std::size_t most_open_files();

/// For the memory and the semaphores that Vulkan exports.
[[nodiscard]] int duplicate_descriptor(int descriptor);
void close_descriptor(int descriptor);

}  // namespace sparsp
