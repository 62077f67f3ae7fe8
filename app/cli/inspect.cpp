#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "documents.hpp"
#include "sparsp/cards.hpp"
#include "sparsp/video.hpp"
#include "support/json.hpp"

namespace sparsp::cli {
namespace {

std::string plain(const Document& value) {
  if (value.is_string()) return value;
  if (!value.is_array()) return to_text(value);
  std::string text;
  for (const Document& item : value) text += (text.empty() ? "" : ", ") + plain(item);
  return text;
}

void add_rows(const Document& document, const std::string& indent,
              std::vector<std::vector<std::string>>& rows) {
  for (const auto& item : document.items()) {
    if (item.value().is_object()) {
      rows.push_back({indent + item.key()});
      add_rows(item.value(), indent + "  ", rows);
    } else if (const std::string text = plain(item.value());
               !text.empty() && !item.value().is_null()) {
      rows.push_back({indent + item.key(), text});
    }
  }
}

Document describe_model(const ModelInfo& info) {
  Document document{{"kind", "model"},
                    {"name", info.name},
                    {"family", info.family},
                    {"note", info.note},
                    {"example_prompt", info.example_prompt}};
  for (const ModelPart& part : info.parts) document["parameters"][part.name] = part.parameters;
  const Document request = describe_request(info.name, info.defaults, Precision::automatic);
  for (const char* key :
       {"width", "height", "frames", "fps", "steps", "guidance", "sampler", "shift"}) {
    document["defaults"][key] = request[key];
  }
  for (const WordGroup& group : info.vocabulary) document["vocabulary"][group.name] = group.words;
  return document;
}

Document describe_video(const VideoFileInfo& info) {
  const VideoSettings& video = info.settings;
  Document document{
      {"kind", "video"},       {"codec", video.codec},
      {"width", video.width},  {"height", video.height},
      {"frames", info.frames}, {"fps", video.fps > 0 ? Document(video.fps) : Document()},
      {"request", nullptr}};
  try {
    if (parse_json(video.comment, "the comment").contains("generator"))
      document["request"] = Document::parse(video.comment);
  } catch (const InvalidArgument&) {
    document["comment"] = video.comment;  // another program's
  }
  return document;
}

}  // namespace

void inspect(const std::string& path, bool json) {
  std::error_code error;
  const Document document = std::filesystem::is_directory(path, error)
                                ? describe_model(Model(path).info())
                                : describe_video(inspect_video(path));
  if (json) {
    print_json(document);
    return;
  }
  std::vector<std::vector<std::string>> rows;
  add_rows(document, "", rows);
  print_table(rows, true);
}

void list_devices(bool json) {
  const CardSearch search = find_cards();
  Document cards = Document::array();
  std::vector<std::vector<std::string>> rows;
  for (const Card& card : search.usable) {
    cards.push_back({{"index", card.index},
                     {"name", card.name},
                     {"capability", card.capability},
                     {"multiprocessors", card.multiprocessors},
                     {"memory_bytes", card.memory_bytes}});
    rows.push_back(
        {fmt::format("cuda:{}", card.index),
         fmt::format("{}, sm_{}, {} SMs, {}", card.name, card.capability, card.multiprocessors,
                     format_bytes(static_cast<double>(card.memory_bytes)))});
  }
  if (rows.empty()) rows.push_back({"cuda", "none: " + search.obstacle});
  rows.push_back({"cpu", "always there"});
  if (json) {
    print_json({{"cards", cards}, {"obstacle", search.obstacle}});
  } else {
    print_table(rows, true);
  }
}

}  // namespace sparsp::cli
