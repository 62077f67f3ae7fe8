#include "pipeline/saved_run_json.hpp"

#include "sparsp/names.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

void for_each_field(auto& run, const auto& visit) {
  auto& request = run.request;
  visit("steps_done", run.steps_done);
  visit("model", run.model);
  visit("vae", run.files.vae);
  visit("text_encoder", run.files.text_encoder);
  visit("tokenizer", run.files.tokenizer);
  visit("image_encoder", run.files.image_encoder);
  visit("second_expert", run.files.second_expert);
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
  visit("noise", request.noise_file);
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
  const auto& [type, shape, bytes, scale] = found->second;
  require(type == "U8" && shape.size() == 3 && shape[2] == 3 && !bytes.empty() &&
              bytes.size() < INT32_MAX,
          "its start image is no picture");
  auto image = std::make_shared<Image>(
      Image{static_cast<int>(shape[1]), static_cast<int>(shape[0]), {bytes.begin(), bytes.end()}});
  restore(name, image->name);
  return image;
}

SavedRun run_from(const Json& json, const WeightFile& contents) {
  SavedRun run;
  for_each_field(run, [&](const char* key, auto& value) { restore(json.at(key), value); });
  for (const Json& entry : json.at("loras")) {
    Lora& lora = run.files.loras.emplace_back();
    restore(entry.at("file"), lora.file);
    restore(entry.at("strength"), lora.strength);
    restore(entry.at("strength_2"), lora.strength_2);
  }
  if (!json.at("image").is_null()) run.request.image = image_in(contents, json.at("image"));
  require(run.request.steps >= run.steps_done, "it has done more steps than it has");
  return run;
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

std::optional<SavedRun> saved_run_in(const WeightFile& contents,
                                     const std::filesystem::path& file) {
  if (!contents.metadata.contains(kRunKey)) return std::nullopt;
  const auto version = contents.metadata.find(kLatentsVersionKey);
  require(
      version != contents.metadata.end() && parse_number<int>(version->second) == kLatentsVersion,
      "{} is a checkpoint in a version that this SparSP cannot read", file.string());
  try {
    const Json json = parse_json(contents.metadata.at(kRunKey), "its description");
    SavedRun run = interpret_json("its description", [&] { return run_from(json, contents); });
    run.request.checkpoint_file = file;
    return run;
  } catch (const InvalidArgument& error) {
    reject("{} is a damaged checkpoint: {}", file.string(), error.what());
  }
}

std::optional<SavedRun> read_saved_run(const std::filesystem::path& file) {
  return saved_run_in(WeightFile(file), file);
}

}  // namespace sparsp
