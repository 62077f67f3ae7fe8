#pragma once

#include <filesystem>
#include <string_view>

namespace sparsp {

/// A file that appears whole or not at all, even through a power cut. It is written beside its
/// target: without a name where the file system allows, so that a kill leaves nothing behind, and
/// otherwise under a hidden one.
class PendingFile {
 public:
  /// Throws InvalidArgument if the target cannot be written, so that no work is spent first.
  explicit PendingFile(const std::filesystem::path& target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes what was written, unless it was committed.
  ~PendingFile();

  /// For libraries that must open the file themselves, before close().
  [[nodiscard]] std::filesystem::path temporary_path() const;

  void write(std::string_view bytes);
  /// Flushes to disk and gives up the descriptor, for callers that hold many files at once.
  void close();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  bool has_name_ = false;
};

}  // namespace sparsp
