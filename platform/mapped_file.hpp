#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace sparsp {

/// A whole file, read-only. Copies share the mapping. If the file is cut short meanwhile, as
/// copying over it does, what is gone reads as zeros.
class MappedFile {
 public:
  /// Throws InvalidArgument if `path` is no readable file.
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] std::string_view contents() const;
  /// Whether anything has written to the file since it was opened. Renaming and deleting do not.
  [[nodiscard]] bool has_changed() const;

 private:
  struct Mapping;
  std::shared_ptr<const Mapping> mapping_;
};

}  // namespace sparsp
