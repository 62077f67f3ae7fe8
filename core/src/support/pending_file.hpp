#pragma once

#include <filesystem>
#include <string_view>

namespace sparsp {

/// A file that appears whole or not at all: it is written beside its target under a hidden name.
class PendingFile {
 public:
  /// Throws InvalidArgument if the target cannot be written, so that no work is spent first.
  explicit PendingFile(const std::filesystem::path& target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes what was written, unless it was committed.
  ~PendingFile();

  /// For libraries that must open the file themselves.
  [[nodiscard]] const std::filesystem::path& temporary_path() const { return temporary_; }

  void write(std::string_view bytes);
  /// Flushes to disk and gives up the descriptor, for callers that hold many files at once.
  void close();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace sparsp
