#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "sparsp/errors.hpp"

namespace sparsp::testing {

class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directory(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, std::string_view contents) {
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("sparsp-test-" + std::to_string(std::random_device()()));
};

/// Matches a function that throws InvalidArgument with `words` in its message.
inline auto is_refused_with(const std::string& words) {
  return ::testing::ThrowsMessage<InvalidArgument>(::testing::HasSubstr(words));
}

}  // namespace sparsp::testing
