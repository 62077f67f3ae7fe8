#include "pipeline/stored_run.hpp"

#include "platform/same_file.hpp"
#include "platform/user_state.hpp"
#include "request/stored_values.hpp"
#include "request/version_1.hpp"
#include "sparsp/saved_run.hpp"
#include "support/strings.hpp"
#include "support/values_json.hpp"

namespace sparsp {
namespace {

constexpr const char* kRunKey = "sparsp_run";
constexpr const char* kVersionKey = "sparsp_latents_version";
constexpr const char* kChecksumKey = "sparsp_checksum";

std::shared_ptr<const Image> image_in(const WeightFile& contents, const char* tensor,
                                      const std::string& name) {
  const auto found = contents.tensors.find(tensor);
  if (found == contents.tensors.end()) {
    require(name.empty(), "its {} is missing", tensor);
    return nullptr;
  }
  const Shape& shape = found->second.shape;
  const std::string_view bytes = found->second.bytes;
  require(found->second.type == "U8" && shape.size() == 3 && shape[2] == 3 && !bytes.empty() &&
              bytes.size() < INT32_MAX,
          "its {} is no picture", tensor);
  return std::make_shared<Image>(Image{.width = static_cast<int>(shape[1]),
                                       .height = static_cast<int>(shape[0]),
                                       .rgb = {bytes.begin(), bytes.end()},
                                       .name = name});
}

/// A part that has moved, or lies on another computer, is looked for again. Its digest tells
/// whether the right one is found.
void forget_absent_parts(OptionValues& values) {
  std::erase_if(values, [](const auto& entry) {
    const Option* option = find_option(entry.first);
    if (option == nullptr || option->scope != Option::Scope::model ||
        option->kind != Option::Kind::file)
      return false;
    const std::filesystem::path path = entry.second.at(0);
    std::error_code error;
    if (path.is_relative()) return path != "none";
    return option->name != "model" && !exists(path, error);
  });
}

StoredRun run_from(const Json& json, int version, const WeightFile& contents) {
  OptionValues values = values_from_json(json.at("settings"));
  if (json.contains("places")) {
    OptionValues places = values_from_json(recall(json["places"]));
    places.merge(values);
    values = places;
  }
  forget_absent_parts(values);
  StoredRun run{read_stored_settings(values, version), json.at("inputs").get<Digests>(),
                json.at("steps_done").get<int>()};
  if (version == 1) run.removed_arithmetic = version_1::removed_arithmetic(values);
  require(run.steps_done >= 0 && run.request.steps >= run.steps_done,
          "it has done more steps than it has");
  if (json.at("is_demo").get<bool>()) run.model = demo_model();
  run.request.image = image_in(contents, "image", run.image);
  run.request.last_image = image_in(contents, "last_image", run.last_image);
  if (const auto video = run.inputs.find("source video"); video != run.inputs.end())
    run.request.video =
        std::make_shared<SourceVideo>(SourceVideo{.name = run.video, .digest = video->second});
  run.request.checkpoint_file = contents.path;
  return run;
}

std::string checksum_of(const std::string& description,
                        const std::map<std::string, StoredTensor>& tensors) {
  std::string layout;
  std::vector<std::string_view> pieces{description};
  for (const auto& [name, tensor] : tensors) {
    layout += name + tensor.type + describe(tensor.shape);
    pieces.push_back(tensor.bytes);
  }
  pieces.emplace_back(layout);
  return digest_of(pieces);
}

}  // namespace

void write_stored_run(PendingFile& file, const StoredRun& run, const NamedTensors& tensors,
                      bool may_be_shared) {
  OptionValues whole = stored_values(run);
  const OptionValues shown = may_be_shared ? shared_values(run) : whole;
  Json json{{"settings", values_as_json(shown)},
            {"steps_done", run.steps_done},
            {"inputs", run.inputs},
            {"is_demo", is_same_file(run.model, demo_model())}};
  std::erase_if(whole, [&](const auto& entry) { return shown.at(entry.first) == entry.second; });
  if (!whole.empty()) {
    const Json places = values_as_json(whole);
    json["places"] = digest_of({places.dump()});
    remember(json["places"], places);
  }
  const std::string description = json.dump();
  write_safetensors(file, tensors,
                    {{"format", "pt"},
                     {kVersionKey, std::to_string(kFormatVersion)},
                     {kRunKey, description},
                     {kChecksumKey, checksum_of(description, {tensors.begin(), tensors.end()})}});
}

std::optional<StoredRun> stored_run_in(const WeightFile& contents) {
  const auto entry = [&](const char* key) {
    return contents.metadata.contains(key) ? contents.metadata.at(key) : "";
  };
  const std::string file = contents.path;
  if (entry(kRunKey).empty() && entry(kChecksumKey).empty()) return std::nullopt;
  const int version = parse_number<int>(entry(kVersionKey)).value_or(0);
  require(version >= 1 && version <= kFormatVersion,
          "{} is a checkpoint in a version that this SparSP cannot read", file);
  require((version == 1 && entry(kChecksumKey).empty()) ||
              entry(kChecksumKey) == checksum_of(entry(kRunKey), contents.tensors),
          "{} is a damaged checkpoint: its checksum does not match", file);
  try {
    const Json json = parse_json(entry(kRunKey), "its description");
    return interpret_json("its description", [&] {
      return run_from(version == 1 ? version_1::upgrade_run(json, entry("sparsp_weights")) : json,
                      version, contents);
    });
  } catch (const InvalidArgument& error) {
    reject("cannot use the checkpoint {}: {}", file, error.what());
  }
}

bool StoredRun::used_removed_sparsity() const {
  return removed_arithmetic.ends_with(version_1::kRemovedSparsity);
}

Request as_resumed(Request request) {
  std::error_code error;
  const bool is_open = request.sparsity.empty() || version_1::is_auto(request.sparsity);
  if (!is_open || !exists(request.checkpoint_file, error)) return request;
  const std::optional<StoredRun> run = stored_run_in(WeightFile(request.checkpoint_file));
  if (run && run->used_removed_sparsity()) {
    request.sparsity = run->request.sparsity;
    request.step_cache = run->request.step_cache;
  }
  return request;
}

std::optional<SavedRun> read_saved_run(const std::filesystem::path& file) {
  const std::optional<StoredRun> run = stored_run_in(WeightFile(file));
  if (!run) return std::nullopt;
  return SavedRun{.model = run->model,
                  .files = run->files,
                  .request = run->request,
                  .precision = run->hardware.precision,
                  .steps_done = run->steps_done};
}

}  // namespace sparsp
