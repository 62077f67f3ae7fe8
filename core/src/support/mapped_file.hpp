#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace sparsp {

/// A whole file, read-only. Copies share the mapping.
class MappedFile {
 public:
  /// Throws InvalidArgument if `path` is no readable file.
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] std::string_view contents() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<char> data_;
  std::size_t size_ = 0;
};

}  // namespace sparsp
