#include "pipeline/stored_run.hpp"

#include "pipeline/places.hpp"
#include "platform/same_file.hpp"
#include "sparsity/pattern_options.hpp"
#include "sparsp/names.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

constexpr const char* kRunKey = "sparsp_run";
constexpr const char* kVersionKey = "sparsp_latents_version";
constexpr const char* kChecksumKey = "sparsp_checksum";
constexpr int kLatentsVersion = 2;

void for_each_path(auto& run, const auto& visit) {
  visit("model", run.model);
  visit("vae", run.files.vae);
  visit("text_encoder", run.files.text_encoder);
  visit("tokenizer", run.files.tokenizer);
  visit("image_encoder", run.files.image_encoder);
  visit("second_expert", run.files.second_expert);
  visit("noise", run.request.noise_file);
}

void for_each_field(auto& run, const auto& visit) {
  auto& request = run.request;
  for_each_path(run, visit);
  visit("steps_done", run.steps_done);
  visit("precision", run.precision);
  visit("prompt", request.prompt);
  visit("negative_prompt", request.negative_prompt);
  visit("width", request.width);
  visit("height", request.height);
  visit("frames", request.frames);
  visit("fps", request.fps);
  visit("steps", request.steps);
  visit("guidance", request.guidance);
  visit("guidance_2", request.guidance_2);
  visit("sampler", request.sampler);
  visit("shift", request.shift);
  visit("seed", request.seed);
  visit("sparsity", request.sparsity);
  visit("strategy", request.strategy);
  visit("wire", request.wire);
  visit("qk", request.qk);
}

template <typename Value>
constexpr bool kIsText = std::is_convertible_v<Value, std::string>;

/// JSON has no strings for file names that are not UTF-8, so those become lists of bytes.
template <typename Value>
Json stored(const Value& value) {
  if constexpr (kIsText<Value>) {
    const std::string& text = value;
    return is_valid_utf8(text) ? Json(text)
                               : Json(std::vector<std::uint8_t>(text.begin(), text.end()));
  } else if constexpr (std::is_enum_v<Value>) {
    return name_of(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return value;
  } else {
    return value ? stored(*value) : Json();
  }
}

template <typename Value>
void restore(const Json& json, Value& value) {
  if constexpr (kIsText<Value>) {
    std::string text = json.is_array() ? "" : json.get<std::string>();
    for (std::size_t i = 0; json.is_array() && i < json.size(); ++i) {
      int byte = 0;
      restore(json[i], byte);
      text += static_cast<char>(byte);
    }
    value = text;
  } else if constexpr (std::is_enum_v<Value>) {
    const std::optional<Value> named = value_named<Value>(json.get<std::string>());
    if (!named) reject("the name {} is unknown", json.dump());
    value = *named;
  } else if constexpr (std::is_integral_v<Value>) {
    require(json.is_number_unsigned(), "a count is out of range");
    json.get_to(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    json.get_to(value);
  } else if (!json.is_null()) {
    restore(json, value.emplace());
  }
}

std::shared_ptr<const Image> image_in(const WeightFile& contents, const Json& name) {
  const auto found = contents.tensors.find("image");
  require(found != contents.tensors.end(), "its start image is missing");
  const Shape& shape = found->second.shape;
  const std::string_view bytes = found->second.bytes;
  require(found->second.type == "U8" && shape.size() == 3 && shape[2] == 3 && !bytes.empty() &&
              bytes.size() < INT32_MAX,
          "its start image is no picture");
  auto image = std::make_shared<Image>(
      Image{static_cast<int>(shape[1]), static_cast<int>(shape[0]), {bytes.begin(), bytes.end()}});
  restore(name, image->name);
  return image;
}

/// Puts the names of files in place of their paths, and returns the paths.
Json take_places(SavedRun& run) {
  Json places;
  for_each_path(run, [&](const char* key, std::filesystem::path& path) {
    places[key] = stored(path);
    path = path.has_filename() ? path.filename() : path.parent_path().filename();
  });
  for (Lora& lora : run.files.loras) {
    places["lora_files"].push_back(stored(lora.file));
    lora.file = lora.file.filename();
  }
  std::string& sparsity = run.request.sparsity;
  if (const auto mask = sparsity_file(sparsity)) {
    places["mask"] = stored(*mask);
    sparsity = with_sparsity_file(sparsity, mask->filename());
  }
  return places;
}

void restore_places(const Json& places, SavedRun& run) {
  if (places.is_null()) {
    const bool is_alone = run.files.second_expert == "none";
    run.model.clear();
    run.files = {.second_expert = is_alone ? "none" : "", .loras = run.files.loras};
    return;
  }
  for_each_path(run, [&](const char* key, auto& path) { restore(places.at(key), path); });
  for (std::size_t i = 0; i < run.files.loras.size(); ++i)
    restore(places.at("lora_files").at(i), run.files.loras[i].file);
  if (places.contains("mask")) {
    std::string mask;
    restore(places["mask"], mask);
    run.request.sparsity = with_sparsity_file(run.request.sparsity, mask);
  }
}

StoredRun run_from(const Json& json, const WeightFile& contents) {
  StoredRun run;
  for_each_field(run, [&](const char* key, auto& value) {
    if (json.contains(key)) restore(json[key], value);
  });
  for (const Json& entry : json.at("loras")) {
    Lora& lora = run.files.loras.emplace_back();
    restore(entry.at("file"), lora.file);
    restore(entry.at("strength"), lora.strength);
    restore(entry.at("strength_2"), lora.strength_2);
  }
  if (!json.at("image").is_null()) run.request.image = image_in(contents, json.at("image"));
  require(run.request.steps >= run.steps_done, "it has done more steps than it has");
  if (json.contains("places")) restore_places(recall_places(json["places"]), run);
  if (json.value("is_demo", false)) run.model = demo_model();
  run.inputs = json.value("inputs", Digests());
  return run;
}

/// A part that has moved is looked for again; its digest tells whether the right one is found.
void forget_moved_parts(ModelFiles& files) {
  for (std::filesystem::path* path : {&files.vae, &files.text_encoder, &files.tokenizer,
                                      &files.image_encoder, &files.second_expert}) {
    if (std::error_code error; path->is_absolute() && !exists(*path, error)) path->clear();
  }
}

void migrate_from_version_1(const WeightFile& contents, StoredRun& run) {
  const auto fingerprint = contents.metadata.find("sparsp_weights");
  run.old_fingerprint = fingerprint == contents.metadata.end() ? "" : fingerprint->second;
  // The demo model's place changes with the installation.
  std::error_code error;
  if (!exists(run.model, error) && run.model.filename() == demo_model().filename())
    run.model = demo_model();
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

Json describe_saved_run(const SavedRun& run) {
  Json json{{"loras", Json::array()},
            {"image", run.request.image ? stored(run.request.image->name) : Json()}};
  for_each_field(run, [&](const char* key, const auto& value) { json[key] = stored(value); });
  for (const Lora& lora : run.files.loras)
    json["loras"].push_back({{"file", stored(lora.file)},
                             {"strength", lora.strength},
                             {"strength_2", stored(lora.strength_2)}});
  return json;
}

void write_stored_run(PendingFile& file, const StoredRun& run, const NamedTensors& tensors,
                      bool may_be_shared) {
  StoredRun shown = run;
  const Json places = may_be_shared ? take_places(shown) : Json();
  Json json = describe_saved_run(shown);
  json["inputs"] = run.inputs;
  json["is_demo"] = is_same_file(run.model, demo_model());
  if (may_be_shared) json["places"] = remember_places(places);
  const std::string description = json.dump();
  write_safetensors(file, tensors,
                    {{"format", "pt"},
                     {kVersionKey, std::to_string(kLatentsVersion)},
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
  require(version >= 1 && version <= kLatentsVersion,
          "{} is a checkpoint in a version that this SparSP cannot read", file);
  try {
    require((version == 1 && entry(kChecksumKey).empty()) ||
                entry(kChecksumKey) == checksum_of(entry(kRunKey), contents.tensors),
            "its checksum does not match");
    const Json json = parse_json(entry(kRunKey), "its description");
    StoredRun run = interpret_json("its description", [&] { return run_from(json, contents); });
    version == 1 ? migrate_from_version_1(contents, run) : forget_moved_parts(run.files);
    run.request.checkpoint_file = contents.path;
    return run;
  } catch (const InvalidArgument& error) {
    reject("{} is a damaged checkpoint: {}", file, error.what());
  }
}

std::optional<SavedRun> read_saved_run(const std::filesystem::path& file) {
  return stored_run_in(WeightFile(file));
}

}  // namespace sparsp
