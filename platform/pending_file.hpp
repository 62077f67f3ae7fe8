#pragma once

#include <filesystem>
#include <string_view>

namespace sparsp {

/// A file that appears whole or not at all, even through a power cut. It is written beside its
/// target: without a name where the file system allows, so that a kill leaves nothing behind, and
/// otherwise under a hidden one.
///
/// It follows a symbolic link, and takes the mode of the file that it replaces. A stream is sent
/// the bytes when they are committed.
class PendingFile {
 public:
  /// Throws InvalidArgument if the target cannot be written, so that no work is spent first.
  explicit PendingFile(const std::filesystem::path& target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes what was written, unless it was committed.
  ~PendingFile();

  /// For libraries that must open the file themselves.
  [[nodiscard]] std::filesystem::path temporary_path() const;

  void write(std::string_view bytes);
  /// Replaces whatever has the target's name.
  void commit();
  /// First renames a file with other contents to the lowest free backup_path(), and returns that
  /// path, or an empty one. Of several processes that commit at once, none loses its file.
  std::filesystem::path commit_keeping_old();

 private:
  [[noreturn]] void fail() const;
  void open_beside_target();
  void copy_mode() const;
  void flush() const;
  void send_to_stream() const;
  /// False if the target's name is taken.
  [[nodiscard]] bool link_target();
  void replace_target();
  void sync_folder() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  bool has_name_ = false;
  bool is_stream_ = false;
};

}  // namespace sparsp
