#include "text/tokenizer.hpp"

#include <algorithm>

#include "support/json.hpp"
#include "support/numbers.hpp"
#include "support/strings.hpp"
#include "text/character_map.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

std::string type_of(const Json& step) { return step.at("type").get<std::string>(); }

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); !from.empty() && at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json) {
  const Json rules = read_json(tokenizer_json);
  interpret_json(tokenizer_json.string(), [&] {
    try {
      read_model(rules.at("model"));
      read_normalizer(rules.value("normalizer", Json()));
      read_pre_tokenizer(rules.at("pre_tokenizer"));
      read_post_processor(rules.at("post_processor"));
      for (const Json& token : rules.value("added_tokens", Json::array())) {
        added_tokens_.emplace_back(token.at("content"), token.at("id"));
        require(!added_tokens_.back().first.empty(), "an added token is empty");
        note_id(added_tokens_.back().second);
      }
      require(!space_marker_.empty(), "it has no Metaspace step");
    } catch (const InvalidArgument& error) {
      reject("cannot use {}: {}", tokenizer_json.string(), error.what());
    }
  });
}

void Tokenizer::note_id(int id) {
  require(id >= 0 && id < (1 << 24), "{} is not a token id", id);
  vocabulary_size_ = std::max(vocabulary_size_, id + 1);
}

void Tokenizer::read_model(const Json& model) {
  require(type_of(model) == "Unigram", "its model is {}, not Unigram", type_of(model));
  require(!model.value("byte_fallback", false), "byte fallback is not supported");
  const auto vocabulary = model.at("vocab").get<Unigram::Vocabulary>();
  const int unknown_id = model.at("unk_id");
  note_id(count_of(vocabulary) - 1);
  note_id(unknown_id);
  model_ = Unigram(vocabulary, unknown_id);
}

void Tokenizer::read_normalizer(const Json& step) {
  if (step.is_null()) return;
  const std::string type = type_of(step);
  if (type == "Sequence") {
    for (const Json& inner : step.at("normalizers")) read_normalizer(inner);
  } else if (type == "Lowercase") {
    normalizers_.emplace_back(lowercase);
  } else if (type == "NFC" || type == "NFKC") {
    normalizers_.emplace_back(type == "NFC" ? normalize_nfc : normalize_nfkc);
  } else if (type == "Precompiled") {
    normalizers_.emplace_back(
        [map = CharacterMap(step.at("precompiled_charsmap").get<std::string>())](
            const std::string& text) { return map.apply(text); });
  } else if (type == "Strip") {
    normalizers_.emplace_back([left = step.at("strip_left").get<bool>(),
                               right = step.at("strip_right").get<bool>()](std::string text) {
      if (left) text = replace_matches(text, R"(^\s+)", "");
      return right ? replace_matches(text, R"(\s+$)", "") : text;
    });
  } else if (type == "Replace") {
    const bool is_regex = step.at("pattern").contains("Regex");
    normalizers_.emplace_back(
        [is_regex, from = step.at("pattern").at(is_regex ? "Regex" : "String").get<std::string>(),
         to = step.at("content").get<std::string>()](const std::string& text) {
          return is_regex ? replace_matches(text, from, to) : replace_all(text, from, to);
        });
  } else {
    reject("the normalizer {} is not supported", type);
  }
}

void Tokenizer::read_pre_tokenizer(const Json& step) {
  const std::string type = type_of(step);
  if (type == "Sequence") {
    for (const Json& inner : step.at("pretokenizers")) read_pre_tokenizer(inner);
  } else if (type == "WhitespaceSplit") {
    splits_at_white_space_ = true;
  } else if (type == "Metaspace") {
    space_marker_ = step.at("replacement");
    splits_at_marker_ = step.value("split", true);
    prepend_scheme_ =
        step.value("prepend_scheme", step.value("add_prefix_space", true) ? "always" : "never");
  } else {
    reject("the pre-tokenizer {} is not supported", type);
  }
}

void Tokenizer::read_post_processor(const Json& step) {
  require(type_of(step) == "TemplateProcessing", "the post-processor {} is not supported",
          type_of(step));
  std::vector<int>* ids = &opening_ids_;
  for (const Json& part : step.at("single")) {
    if (part.contains("Sequence")) {
      ids = &closing_ids_;
      continue;
    }
    const std::string name = part.at("SpecialToken").at("id");
    for (const int id : step.at("special_tokens").at(name).at("ids")) {
      note_id(id);
      ids->push_back(id);
    }
  }
  const int specials = count_of(opening_ids_) + count_of(closing_ids_);
  require(specials >= 1 && specials <= 8, "its template adds {} special tokens", specials);
}

void Tokenizer::encode_plain(std::string text, bool is_first, std::vector<int>& ids) const {
  for (const auto& normalize : normalizers_) text = normalize(text);
  const std::vector<std::string> parts =
      splits_at_white_space_ ? split(replace_matches(text, R"(\s+)", " "), ' ') : std::vector{text};
  for (const std::string& part : parts) {
    if (part.empty()) continue;
    std::string marked = replace_all(part, " ", space_marker_);
    const bool prepends = prepend_scheme_ == "always" || (prepend_scheme_ == "first" && is_first);
    if (prepends && !marked.starts_with(space_marker_)) marked.insert(0, space_marker_);
    is_first = false;
    for (std::string_view rest = marked; !rest.empty();) {
      const auto word = splits_at_marker_ ? rest.substr(0, rest.find(space_marker_, 1)) : rest;
      model_.encode(word, ids);
      rest.remove_prefix(word.size());
    }
  }
}

Tokenizer::Encoding Tokenizer::encode(std::string_view text, int limit) const {
  std::vector<int> ids = opening_ids_;
  std::size_t plain_start = 0;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t length = 0;
    int id = 0;
    for (const auto& [content, token_id] : added_tokens_) {
      if (content.size() > length && text.substr(at).starts_with(content)) {
        length = content.size();
        id = token_id;
      }
    }
    if (length == 0) {
      ++at;
      continue;
    }
    encode_plain(std::string(text.substr(plain_start, at - plain_start)), plain_start == 0, ids);
    ids.push_back(id);
    plain_start = at += length;
  }
  encode_plain(std::string(text.substr(plain_start)), plain_start == 0, ids);

  const int dropped = std::max(0, count_of(ids) + count_of(closing_ids_) - limit);
  ids.resize(ids.size() - dropped);
  ids.insert(ids.end(), closing_ids_.begin(), closing_ids_.end());
  return {std::move(ids), dropped};
}

}  // namespace sparsp
