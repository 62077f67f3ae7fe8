#pragma once

#include <filesystem>
#include <span>

#include "text/tokenizer.hpp"

namespace sparsp {

/// A tokenizer.json or a SentencePiece model, or a folder with one of them or with CLIP's or Qwen's
/// vocab.json and merges.txt.
[[nodiscard]] Tokenizer open_tokenizer(const std::filesystem::path& path);

/// The files that open_tokenizer() would read, or look for.
[[nodiscard]] std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& path);

/// T5's tokenizer around a SentencePiece model's bytes.
[[nodiscard]] Tokenizer tokenizer_from_sentencepiece(std::string_view model,
                                                     const std::string& origin);

/// UMT5's tokenizer around a bare vocabulary.
[[nodiscard]] Tokenizer tokenizer_from_pieces(std::span<const std::string_view> pieces,
                                              std::span<const float> scores,
                                              const std::string& origin);

}  // namespace sparsp
