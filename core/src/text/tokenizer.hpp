#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "text/unigram.hpp"

namespace sparsp {

/// A Unigram tokenizer that follows the rules in its tokenizer.json, and refuses those it lacks.
class Tokenizer {
 public:
  struct Encoding {
    std::vector<int> ids;
    int dropped = 0;  ///< Tokens that did not fit.
  };

  explicit Tokenizer(const std::filesystem::path& tokenizer_json);

  /// At most `limit` ids, the closing special tokens among them.
  [[nodiscard]] Encoding encode(std::string_view text, int limit) const;
  [[nodiscard]] int vocabulary_size() const { return vocabulary_size_; }

 private:
  void read_model(const nlohmann::json& model);
  void read_normalizer(const nlohmann::json& step);
  void read_pre_tokenizer(const nlohmann::json& step);
  void read_post_processor(const nlohmann::json& step);
  void note_id(int id);
  void encode_plain(std::string text, bool is_first, std::vector<int>& ids) const;

  std::vector<std::pair<std::string, int>> added_tokens_;
  std::vector<std::function<std::string(const std::string&)>> normalizers_;
  bool splits_at_white_space_ = false;
  bool splits_at_marker_ = true;
  std::string space_marker_;
  std::string prepend_scheme_;
  Unigram model_;
  std::vector<int> opening_ids_;
  std::vector<int> closing_ids_;
  int vocabulary_size_ = 0;
};

}  // namespace sparsp
