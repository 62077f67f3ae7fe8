#include "text/tokenizer_files.hpp"

#include <sentencepiece_processor.h>

#include "platform/mapped_file.hpp"
#include "support/config.hpp"
#include "support/json.hpp"
#include "support/strings.hpp"
#include "text/tokenizer_rules.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

void read_byte_pairs(const fs::path& folder, Json& model) {
  model["vocab"] = read_json(folder / "vocab.json");
  for (std::string& line : split(MappedFile(folder / "merges.txt").contents(), '\n')) {
    remove_prefix(line, "\xEF\xBB\xBF");
    remove_suffix(line, "\r");
    if (!line.empty() && !line.starts_with("#version")) model["merges"].push_back(line);
  }
}

Tokenizer open_qwen_tokenizer(const fs::path& folder, const Config& added) {
  Json rules = Json::parse(R"json({
    "model": {"type": "BPE", "merges": []},
    "normalizer": {"type": "NFC"},
    "post_processor": {"type": "ByteLevel"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
       "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})json");
  read_byte_pairs(folder, rules["model"]);
  for (const std::string& id : added.keys())
    rules["added_tokens"].push_back({{"content", added.section(id).get<std::string>("content", "")},
                                     {"id", parse_number<int>(id).value_or(-1)}});
  return tokenizer_from_rules(rules, folder.string());
}

Tokenizer open_byte_pairs(const fs::path& folder) {
  if (std::error_code error; exists(folder / "tokenizer_config.json", error)) {
    const Config config(folder / "tokenizer_config.json");
    if (config.get<std::string>("tokenizer_class", "").starts_with("Qwen"))
      return open_qwen_tokenizer(folder, config.section("added_tokens_decoder"));
  }
  Json rules = Json::parse(R"json({
    "model": {"type": "BPE", "end_of_word_suffix": "</w>", "merges": []},
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Removed", "invert": true,
       "pattern": {"Regex": "'s|'t|'re|'ve|'m|'ll|'d|\\p{L}+|\\p{N}|[^\\s\\p{L}\\p{N}]+"}},
      {"type": "ByteLevel"}]},
    "post_processor": {"type": "RobertaProcessing"}})json");
  read_byte_pairs(folder, rules["model"]);
  const Json vocabulary = rules["model"]["vocab"];
  for (const auto& [role, token] :
       {std::pair("cls", "<|startoftext|>"), {"sep", "<|endoftext|>"}}) {
    const Json id = vocabulary.value(token, Json(-1));
    rules["post_processor"][role] = Json::array({token, id});
    rules["added_tokens"].push_back({{"content", token}, {"id", id}});
  }
  return tokenizer_from_rules(rules, folder.string());
}

Tokenizer open_sentencepiece(const fs::path& file) {
  Tokenizer tokenizer = tokenizer_from_sentencepiece(MappedFile(file).contents(), file.string());
  std::error_code error;
  if (const fs::path list = file.parent_path() / "added_tokens.json"; fs::exists(list, error)) {
    const Config added(list);
    for (const std::string& token : added.keys())
      tokenizer.added_tokens.emplace_back(token, tokenizer.note_id(added.get(token, -1)));
  }
  return tokenizer;
}

}  // namespace

std::vector<fs::path> tokenizer_files(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    if (path.filename() == "merges.txt") return {path, path.parent_path() / "vocab.json"};
    if (path.extension() == ".json") return {path};
    return {path, path.parent_path() / "added_tokens.json"};
  }
  if (!fs::exists(path / "tokenizer.json", error)) {
    if (fs::exists(path / "spiece.model", error)) return tokenizer_files(path / "spiece.model");
    if (fs::exists(path / "merges.txt", error)) return {path / "merges.txt", path / "vocab.json"};
  }
  return {path / "tokenizer.json"};
}

Tokenizer open_tokenizer(const fs::path& path) {
  const fs::path file = tokenizer_files(path)[0];
  if (file.filename() == "merges.txt") return open_byte_pairs(file.parent_path());
  return file.extension() == ".json" ? tokenizer_from_rules(read_json(file), file.string())
                                     : open_sentencepiece(file);
}

Tokenizer tokenizer_from_sentencepiece(std::string_view model, const std::string& origin) {
  const auto processor = std::make_shared<sentencepiece::SentencePieceProcessor>();
  require(processor->LoadFromSerializedProto(model).ok() && processor->eos_id() >= 0,
          "{} holds no SentencePiece model that can be read; download it again", origin);
  Tokenizer tokenizer{.closing_ids = {processor->eos_id()},
                      .vocabulary_size = processor->GetPieceSize()};
  for (int id = 0; id < tokenizer.vocabulary_size; ++id) {
    if (processor->IsControl(id) || processor->IsUnknown(id))
      tokenizer.added_tokens.emplace_back(processor->IdToPiece(id), id);
  }
  tokenizer.encode_as_sentencepiece = [processor](const std::string& text) {
    return processor->EncodeAsIds(text);
  };
  // UMT5's model would spell unknown characters in bytes, which its tokenizer.json does not.
  tokenizer.encode_word = [processor](const std::string& text, std::vector<int>& ids) {
    bool follows_byte = false;
    for (const int id : processor->EncodeAsIds(text)) {
      const bool is_byte = processor->IsByte(id);
      if (!is_byte || !follows_byte) ids.push_back(is_byte ? processor->unk_id() : id);
      follows_byte = is_byte;
    }
  };
  return tokenizer;
}

Tokenizer tokenizer_from_pieces(std::span<const std::string_view> pieces,
                                std::span<const float> scores, const std::string& origin) {
  require(pieces.size() == scores.size(), "{} has {} tokens, but {} scores", origin, pieces.size(),
          scores.size());
  Json rules = Json::parse(R"({
    "model": {"type": "Unigram", "vocab": []},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "\u2581"},
    "post_processor": {"type": "TemplateProcessing",
                       "single": [{"Sequence": 0}, {"SpecialToken": {"id": "</s>"}}]}})");
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const std::string piece(pieces[id]);
    rules["model"]["vocab"].push_back(Json::array({piece, scores[id]}));
    if (piece == "<unk>") rules["model"]["unk_id"] = id;
    if (piece == "</s>")
      rules["post_processor"]["special_tokens"][piece]["ids"] = Json::array({id});
    if (piece == "<unk>" || piece == "</s>" || piece == "<s>" || piece == "<pad>")
      rules["added_tokens"].push_back({{"content", piece}, {"id", id}});
  }
  return tokenizer_from_rules(rules, "the vocabulary in " + origin);
}

}  // namespace sparsp
