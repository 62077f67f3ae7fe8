#pragma once

#include <filesystem>
#include <map>

#include "platform/mapped_file.hpp"
#include "weights/stored_tensor.hpp"

namespace sparsp {

/// A safetensors or GGUF file, told apart by its first bytes.
struct WeightFile {
  /// Checks the header against the file's size, and reads no tensor. A pickle is refused unread.
  explicit WeightFile(std::filesystem::path from);

  /// Whether the file starts as one of those, or as a pickle.
  [[nodiscard]] static bool looks_like_one(const std::filesystem::path& path);

  std::filesystem::path path;
  MappedFile file;
  bool is_gguf = false;
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;  ///< Of GGUF's, the strings and whole numbers.
  /// The Unigram vocabulary of a GGUF text encoder.
  std::vector<std::string_view> pieces;
  std::vector<float> piece_scores;
};

}  // namespace sparsp
