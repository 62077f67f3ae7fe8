#pragma once

#include <filesystem>

namespace sparsp {

/// Keeps other SparSP processes from a file's name, whether or not the file exists yet. It is a
/// lock on the folder, so even a kill leaves nothing behind.
class NameClaim {
 public:
  explicit NameClaim(const std::filesystem::path& file);
  NameClaim(const NameClaim&) = delete;
  NameClaim& operator=(const NameClaim&) = delete;
  ~NameClaim();

  /// Another process was there first. Never, where the file system has no such locks.
  [[nodiscard]] bool is_contested() const { return is_contested_; }

 private:
  int folder_;
  bool is_contested_ = false;
};

}  // namespace sparsp
