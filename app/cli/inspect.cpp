#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "documents.hpp"
#include "sparsp/recording.hpp"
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

Document describe_recording(const InspectOptions& options) {
  if (!options.trace.empty()) write_perfetto_trace(options.path, options.trace);
  RecordingReader reader(options.path);
  std::vector<std::string> devices;
  int steps = 0;
  double seconds = 0;
  std::uint64_t spans = 0;
  std::uint64_t bytes = 0;
  for (Telemetry news = reader.read(); !news.is_empty(); news = reader.read()) {
    if (news.layout) devices = news.layout->devices;
    spans += news.spans.size();
    for (const Span& span : news.spans) {
      steps = std::max(steps, span.step + 1);
      seconds = std::max(seconds, span.end_seconds);
      if (span.activity == Activity::receive_tiles) bytes += span.bytes;
    }
  }
  return {{"kind", "recording"}, {"complete", reader.is_complete()},
          {"devices", devices},  {"steps", steps},
          {"seconds", seconds},  {"spans", spans},
          {"bytes_moved", bytes}};
}

Document describe(const InspectOptions& options) {
  if (!options.trace.empty() || RecordingReader::is_recording(options.path)) {
    require(!options.path.empty(), "name the recording to export");
    return describe_recording(options);
  }
  const std::string path = model_or_demo(options.path);
  std::error_code error;
  return std::filesystem::is_directory(path, error) ? describe_model(Model(path).info())
                                                    : describe_video(inspect_video(path));
}

}  // namespace

void inspect(const InspectOptions& options) {
  const Document document = describe(options);
  if (options.json) {
    print_json(document);
    return;
  }
  std::vector<std::vector<std::string>> rows;
  add_rows(document, "", rows);
  print_table(rows, true);
}

}  // namespace sparsp::cli
