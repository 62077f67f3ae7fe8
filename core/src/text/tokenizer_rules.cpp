#include "text/tokenizer_rules.hpp"

#include "support/json.hpp"
#include "support/numbers.hpp"
#include "support/strings.hpp"
#include "text/byte_pairs.hpp"
#include "text/character_map.hpp"
#include "text/unicode.hpp"
#include "text/unigram.hpp"

namespace sparsp {
namespace {

using Words = Tokenizer::Words;

std::string type_of(const Json& step) { return step.at("type").get<std::string>(); }

std::string text_or_empty(const Json& object, const char* key) {
  return object.value(key, Json()).is_null() ? "" : object.at(key).get<std::string>();
}

/// What a rule puts in place of a match.
std::string replacement_in(const Json& step, const char* key) {
  std::string text = step.at(key);
  require(text.size() <= kLongestReplacementBytes,
          "a {} step inserts {} bytes, over the limit of {}", type_of(step), text.size(),
          kLongestReplacementBytes);
  return text;
}

void read_unigram(const Json& model, Tokenizer& into) {
  const auto vocabulary = model.at("vocab").get<Unigram::Vocabulary>();
  into.note_id(count_of(vocabulary) - 1);
  into.encode_word = std::bind_front(
      &Unigram::encode, std::make_shared<Unigram>(vocabulary, into.note_id(model.at("unk_id"))));
}

void read_byte_pairs(const Json& model, Tokenizer& into) {
  require(text_or_empty(model, "continuing_subword_prefix").empty(),
          "prefixes of subwords are not supported");
  auto vocabulary = model.at("vocab").get<BytePairs::Vocabulary>();
  for (const auto& entry : vocabulary) into.note_id(entry.second);
  BytePairs::Merges merges;
  for (const Json& merge : model.at("merges")) {
    const Words pair =
        merge.is_string() ? split(merge.get<std::string>(), ' ') : merge.get<Words>();
    require(pair.size() == 2, "the merge {} is not a pair", count_of(merges) + 1);
    merges.emplace_back(pair[0], pair[1]);
  }
  into.encode_word = std::bind_front(
      &BytePairs::encode, std::make_shared<BytePairs>(std::move(vocabulary), merges,
                                                      text_or_empty(model, "end_of_word_suffix"),
                                                      model.value("ignore_merges", false)));
}

void read_model(const Json& model, Tokenizer& into) {
  const std::string type = type_of(model);
  require(type == "Unigram" || type == "BPE", "its model is {}, not Unigram or BPE", type);
  require(!model.value("byte_fallback", false), "byte fallback is not supported");
  type == "BPE" ? read_byte_pairs(model, into) : read_unigram(model, into);
}

void read_normalizer(const Json& step, Tokenizer& into) {
  if (step.is_null()) return;
  const std::string type = type_of(step);
  if (type == "Sequence") {
    for (const Json& inner : step.at("normalizers")) read_normalizer(inner, into);
  } else if (type == "Lowercase") {
    into.normalizers.emplace_back(lowercase);
  } else if (type == "NFC" || type == "NFKC") {
    into.normalizers.emplace_back(type == "NFC" ? normalize_nfc : normalize_nfkc);
  } else if (type == "Precompiled") {
    into.normalizers.emplace_back(
        [map = CharacterMap(step.at("precompiled_charsmap").get<std::string>())](
            const std::string& text) { return map.apply(text); });
  } else if (type == "Strip") {
    into.normalizers.emplace_back([left = step.at("strip_left").get<bool>(),
                                   right = step.at("strip_right").get<bool>()](std::string text) {
      if (left) text = replace_matches(text, R"(^\s+)", "");
      return right ? replace_matches(text, R"(\s+$)", "") : text;
    });
  } else if (type == "Replace") {
    const bool is_regex = step.at("pattern").contains("Regex");
    into.normalizers.emplace_back(
        [is_regex, from = step.at("pattern").at(is_regex ? "Regex" : "String").get<std::string>(),
         to = replacement_in(step, "content")](const std::string& text) {
          return is_regex ? replace_matches(text, from, to) : replace_all(text, from, to);
        });
  } else {
    reject("the normalizer {} is not supported", type);
  }
}

void read_metaspace(const Json& step, Tokenizer& into) {
  const std::string marker = replacement_in(step, "replacement");
  require(!marker.empty(), "its Metaspace step has no marker");
  const std::string scheme =
      step.value("prepend_scheme", step.value("add_prefix_space", true) ? "always" : "never");
  into.splitters.emplace_back(
      [=, splits = step.value("split", true)](const std::string& text, bool starts_text) {
        std::string marked = replace_all(text, " ", marker);
        const bool prepends = scheme == "always" || (scheme == "first" && starts_text);
        if (prepends && !marked.starts_with(marker)) marked.insert(0, marker);
        Words words;
        for (std::string_view rest = marked; !rest.empty(); rest.remove_prefix(words.back().size()))
          words.emplace_back(splits ? rest.substr(0, rest.find(marker, 1)) : rest);
        return words;
      });
}

void add_split(const std::string& pattern, bool keeps_gaps, Tokenizer& into) {
  into.splitters.emplace_back(
      [=](const std::string& text, bool) { return split_at_matches(text, pattern, keeps_gaps); });
}

void read_pre_tokenizer(const Json& step, Tokenizer& into) {
  const std::string type = type_of(step);
  if (type == "Sequence") {
    for (const Json& inner : step.at("pretokenizers")) read_pre_tokenizer(inner, into);
  } else if (type == "WhitespaceSplit") {
    add_split(R"(\S+)", false, into);
  } else if (type == "Metaspace") {
    read_metaspace(step, into);
  } else if (type == "Split") {
    const std::string behavior = step.at("behavior");
    require(behavior == "Isolated" || (behavior == "Removed" && step.at("invert")),
            "a Split that is {} is not supported", behavior);
    add_split(step.at("pattern").at("Regex"), behavior == "Isolated", into);
  } else if (type == "ByteLevel") {
    require(!step.value("add_prefix_space", false),
            "a ByteLevel step that adds a space is not supported");
    if (step.value("use_regex", true))
      add_split(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
                true, into);
    into.splitters.emplace_back(
        [](const std::string& text, bool) { return Words{spell_bytes(text)}; });
  } else {
    reject("the pre-tokenizer {} is not supported", type);
  }
}

void read_template(const Json& step, Tokenizer& into) {
  std::vector<int>* ids = &into.opening_ids;
  for (const Json& part : step.at("single")) {
    if (part.contains("Sequence")) {
      ids = &into.closing_ids;
      continue;
    }
    const std::string name = part.at("SpecialToken").at("id");
    for (const int id : step.at("special_tokens").at(name).at("ids"))
      ids->push_back(into.note_id(id));
  }
}

void read_post_processor(const Json& step, Tokenizer& into) {
  const std::string type = type_of(step);
  if (type == "Sequence") {
    for (const Json& inner : step.at("processors")) read_post_processor(inner, into);
  } else if (type == "TemplateProcessing") {
    read_template(step, into);
  } else if (type == "RobertaProcessing") {
    into.opening_ids.push_back(into.note_id(step.at("cls").at(1)));
    into.closing_ids.push_back(into.note_id(step.at("sep").at(1)));
  } else {
    require(type == "ByteLevel", "the post-processor {} is not supported", type);
  }
}

}  // namespace

Tokenizer tokenizer_from_rules(const Json& rules, const std::string& origin) {
  Tokenizer tokenizer;
  interpret_json(origin, [&] {
    try {
      read_model(rules.at("model"), tokenizer);
      read_normalizer(rules.value("normalizer", Json()), tokenizer);
      read_pre_tokenizer(rules.at("pre_tokenizer"), tokenizer);
      read_post_processor(rules.at("post_processor"), tokenizer);
      const int specials = count_of(tokenizer.opening_ids) + count_of(tokenizer.closing_ids);
      for (const Json& token : rules.value("added_tokens", Json::array())) {
        tokenizer.added_tokens.emplace_back(token.at("content"), tokenizer.note_id(token.at("id")));
        require(!tokenizer.added_tokens.back().first.empty(), "an added token is empty");
      }
      require((specials >= 1 || tokenizer.added_id(Tokenizer::kEndOfText)) && specials <= 8,
              "its template adds {} special tokens", specials);
    } catch (const InvalidArgument& error) {
      reject("cannot use {}: {}", origin, error.what());
    }
  });
  return tokenizer;
}

}  // namespace sparsp
