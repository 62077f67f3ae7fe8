#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sparsp {

/// Text to token ids, in the stages that a tokenizer.json describes.
struct Tokenizer {
  using Words = std::vector<std::string>;
  /// Stands for an empty text, where no template gives that a token.
  static constexpr const char* kEndOfText = "<|endoftext|>";

  struct Encoding {
    std::vector<int> ids;
    int dropped = 0;  ///< Tokens that did not fit.
  };

  /// At most `limit` ids, the closing special tokens among them.
  [[nodiscard]] Encoding encode(std::string_view text, int limit) const;
  /// Without the opening and closing tokens, and by SentencePiece's own rules where it has them.
  [[nodiscard]] std::vector<int> encode_bare(const std::string& text) const;
  [[nodiscard]] std::optional<int> added_id(const std::string& token) const;
  /// Counts the id into the vocabulary, and returns it. Throws InvalidArgument if it is none.
  int note_id(int id);

  /// Found in the text before anything else is done to it.
  std::vector<std::pair<std::string, int>> added_tokens;
  std::vector<std::function<std::string(const std::string&)>> normalizers;
  std::vector<std::function<Words(const std::string&, bool starts_text)>> splitters;
  std::function<void(const std::string& word, std::vector<int>& ids)> encode_word;
  std::function<std::vector<int>(const std::string&)> encode_as_sentencepiece;
  std::vector<int> opening_ids;
  std::vector<int> closing_ids;
  int vocabulary_size = 0;
};

}  // namespace sparsp
