#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "documents.hpp"
#include "platform/same_file.hpp"
#include "sparsp/recording.hpp"
#include "sparsp/saved_run.hpp"
#include "sparsp/video.hpp"
#include "support/require.hpp"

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
    } else if (item.key().ends_with("_bytes") && item.value().is_number()) {
      rows.push_back({indent + item.key().substr(0, item.key().rfind('_')),
                      format_bytes(item.value().get<double>())});
    } else if (const std::string text = plain(item.value());
               !text.empty() && !item.value().is_null()) {
      rows.push_back({indent + item.key(), text});
    }
  }
}

/// On one card, for a video of the model's usual size.
std::uint64_t usual_memory(const Model& model) {
  Request request = model.info().defaults;
  if (model.info().image_use == ImageUse::required)
    request.image = std::make_shared<Image>(Image{1, 1, {0, 0, 0}});
  if (model.info().last_image_use == ImageUse::required) request.last_image = request.image;
  return model.estimate_memory(request, 1, Precision::automatic);
}

Document describe_model(const Model& model) {
  constexpr std::array kImageUses{"none", "optional", "required"};
  const ModelInfo& info = model.info();
  Document document{{"kind", "model"},
                    {"name", info.name},
                    {"family", info.family},
                    {"note", info.note},
                    {"example_prompt", info.example_prompt}};
  document["start_image"] = kImageUses.at(static_cast<std::size_t>(info.image_use));
  document["last_image"] = kImageUses.at(static_cast<std::size_t>(info.last_image_use));
  document["memory_bytes"] = usual_memory(model);
  document["warnings"] = info.warnings;
  for (const ModelPart& part : info.parts) {
    document["parameters"][part.name] = part.parameters;
    document["files"][part.name] = part.source;
  }
  const Document request = describe_request({}, info.defaults, Precision::automatic);
  for (const char* key :
       {"width", "height", "frames", "fps", "steps", "guidance", "sampler", "shift"}) {
    document["defaults"][key] = request[key];
  }
  for (const WordGroup& group : info.vocabulary) document["vocabulary"][group.name] = group.words;
  return document;
}

Document describe_weights(const WeightFileInfo& file, const InspectOptions& options) {
  Document document{{"kind", "weights"},
                    {"contents", file.contents},
                    {"types", file.types},
                    {"parameters", file.parameters},
                    {"file_bytes", std::filesystem::file_size(options.model)}};
  if (!file.is_transformer) return document;
  try {
    document.update(describe_model(open_model(options)));
    document["missing"] = nullptr;
  } catch (const InvalidArgument& error) {
    document["missing"] = error.what();
  }
  return document;
}

Document describe_video(const VideoFileInfo& info) {
  const VideoSettings& video = info.settings;
  Document document{{"kind", "video"},
                    {"codec", video.codec},
                    {"width", video.width},
                    {"height", video.height},
                    {"frames", info.frames},
                    {"fps", video.fps > 0 ? Document(video.fps) : Document()},
                    {"request", request_in(info)}};
  if (document["request"].is_null()) document["comment"] = video.comment;  // another program's
  return document;
}

Document describe_saved_run(const SavedRun& run) {
  const ModelInfo model{.name = run.model.filename(), .loras = run.files.loras};
  return {{"kind", run.request.steps == run.steps_done ? "latents" : "checkpoint"},
          {"steps_done", run.steps_done},
          {"request", describe_request(model, run.request, run.precision)}};
}

Document describe_recording(const InspectOptions& options) {
  require_apart({options.trace}, {options.model});
  if (!options.trace.empty()) write_perfetto_trace(options.model, options.trace);
  RecordingReader reader(options.model);
  RunLayout layout;
  int steps = 0;
  double seconds = 0;
  std::uint64_t spans = 0;
  std::uint64_t bytes = 0;
  for (Telemetry events = reader.read(); !events.is_empty(); events = reader.read()) {
    if (events.layout) layout = *events.layout;
    spans += events.spans.size();
    for (const Span& span : events.spans) {
      steps = std::max(steps, span.step + 1);
      seconds = std::max(seconds, span.end_seconds);
      if (span.activity == Activity::receive_tiles) bytes += span.bytes;
    }
  }
  return {{"kind", "recording"},       {"complete", reader.is_complete()},
          {"devices", layout.devices}, {"steps", steps},
          {"seconds", seconds},        {"spans", spans},
          {"bytes_moved", bytes},      {"settings", layout.settings}};
}

Document describe(const InspectOptions& options) {
  if (!options.trace.empty() || RecordingReader::is_recording(options.model)) {
    require(!options.model.empty(), "name the recording to export");
    return describe_recording(options);
  }
  const std::string path = model_or_demo(options.model);
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return describe_model(open_model(options));
  const std::optional<WeightFileInfo> weights = inspect_weights(path);
  if (const auto run = weights ? read_saved_run(path) : std::nullopt)
    return describe_saved_run(*run);
  return weights ? describe_weights(*weights, options) : describe_video(inspect_video(path));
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
