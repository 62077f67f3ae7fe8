#include "recipe.hpp"

#include "platform/user_state.hpp"
#include "sink.hpp"
#include "sparsp/video.hpp"
#include "support/strings.hpp"
#include "support/values_json.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

/// The option that names each file, by the file's key among the digests.
const std::map<std::string, std::string>& options_by_digest() {
  static const std::map<std::string, std::string> options{{"transformer", "model"},
                                                          {"transformer_2", "model-2"},
                                                          {"vae", "vae"},
                                                          {"audio_vae", "audio-vae"},
                                                          {"text_encoder", "text-encoder"},
                                                          {"tokenizer", "tokenizer"},
                                                          {"image_encoder", "image-encoder"},
                                                          {"start_image", "image"},
                                                          {"last_image", "last-image"},
                                                          {"source_video", "video"},
                                                          {"noise", "noise"},
                                                          {"mask", "sparsity"}};
  return options;
}

std::string digest_in(const Json& comment, const std::string& key) {
  return comment.value("digests", Json::object()).value(key, "");
}

std::string key_of_model(const Json& comment) {
  std::string key = "model";
  for (const char* part : {"transformer", "transformer_2", "vae", "text_encoder", "config"})
    key += digest_in(comment, part);
  return key;
}

void remember_file(const std::string& role, const std::string& digest, const fs::path& file) {
  if (!digest.empty() && !file.empty())
    remember(role + digest, values_as_json({{role, {absolute(file)}}}));
}

/// Where this computer last saw it, or else beside the video, or else just its name.
fs::path recall_file(const std::string& role, const std::string& digest, const fs::path& name,
                     const fs::path& video) {
  std::error_code error;
  OptionValues places = values_from_json(recall(role + digest));
  for (const fs::path place : places[role]) {
    // PNG frames go by a name that no file has.
    if (exists(place, error) || exists(video_files(place, 1)[0], error)) return place;
  }
  const fs::path beside = video.parent_path() / name.filename();
  return exists(beside, error) ? beside : name.filename();
}

std::optional<Json> comment_in(const fs::path& video) {
  const std::string text = inspect_video(video).settings.comment;
  Json comment;
  try {
    comment = parse_json(text, "the comment");
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
  if (!comment.contains("generator")) return std::nullopt;
  require(comment["version"] <= kFormatVersion, "{} is of a later SparSP", video.string());
  return comment;
}

// A video may be a stranger's, so it has no say in what is written, or where a run happens.
OptionValues options_in_comment(const Json& comment, const fs::path& video) {
  OptionValues values;
  for (const auto& [key, value] : comment.get_ref<const Json::object_t&>()) {
    const std::string name = replace_all(key, "_", "-");
    const Option* option = find_option(name);
    const bool is_taken =
        option == nullptr
            ? key != "version" && key != "generator"
            : (option->effect != Option::Effect::none && option->scope != Option::Scope::model) ||
                  name == "codec" || name == "crf" || name == "extend";
    if (is_taken && value.is_primitive() && !value.is_null())
      values[name] = {value.is_string() ? value.get<std::string>() : value.dump()};
  }
  auto roles = options_by_digest();
  if (values.contains("extend")) roles["start_image"] = "extend";
  for (const auto& [key, role] : roles) {
    if (role != "sparsity" && values.contains(role))
      values[role] = {recall_file(role, digest_in(comment, key), values[role][0], video)};
  }
  if (const std::string mask = comment.value("mask", ""); !mask.empty())
    values["sparsity"] = {
        replace_all(comment.value("sparsity", ""), mask,
                    recall_file("mask", digest_in(comment, "mask"), mask, video).string())};
  values.erase("mask");
  return values;
}

void recall_model(const Json& comment, const fs::path& video, bool is_given,
                  RunSettings& settings) {
  for (const Json& lora : comment.value("loras", Json::array())) {
    settings.files.loras.push_back(
        {recall_file("lora", lora.value("digest", ""), lora.at("file").get<std::string>(), video),
         lora.at("strength").get<double>(),
         lora.contains("strength_2") ? std::optional(lora["strength_2"].get<double>())
                                     : std::nullopt});
  }
  if (is_given) return;
  for (const auto& [name, texts] : values_from_json(recall(key_of_model(comment)))) {
    std::error_code error;
    if (texts[0] == "none" || exists(fs::path(texts[0]), error))
      find_option(name)->set(settings, texts[0]);
  }
  const std::string name = comment.value("model", "");
  if (settings.model.empty() && name != Model(demo_model()).info().name)
    reject("{} was made with {:.200}; say where that is with --model", video.string(), name);
}

Job job_in(const Json& comment, const fs::path& video, const OptionValues& given,
           const std::vector<std::string>& left_out) {
  try {
    return interpret_json("its request", [&] {
      OptionValues values = options_in_comment(comment, video);
      for (const std::string& name : left_out) values.erase(name);
      // They suit only a file of the same kind.
      if (!given.contains("output") ||
          extension_of(given.at("output").back()) != extension_of(video)) {
        values.erase("codec");
        values.erase("crf");
      }
      Job job{read_stored_settings(values, comment.at("version").get<int>())};
      recall_model(comment, video, given.contains("model"), job);
      return job;
    });
  } catch (const InvalidArgument& error) {
    if (std::string_view(error.what()).starts_with(video.string())) throw;
    reject("cannot take the settings of {}: {}", video.string(), error.what());
  }
}

}  // namespace

std::string comment_for(const RunSettings& settings, const std::string& request_json) {
  using Document = nlohmann::ordered_json;
  Document comment = Document::parse(request_json);
  if (!settings.extend.empty()) comment["extend"] = settings.extend.filename();
  if (!settings.codec.empty()) comment["codec"] = settings.codec;
  if (settings.crf) comment["crf"] = *settings.crf;
  return comment.dump(-1, ' ', false, Document::error_handler_t::replace);
}

void remember_files(const std::string& comment, const RunSettings& settings, const ModelInfo& model,
                    const CompletedRequest& completed) {
  const Json known = Json::parse(comment);
  const RunSettings found{.model = model.path, .files = model.parts_found};
  OptionValues parts;
  for (const auto& [key, role] : options_by_digest()) {
    const Option& option = *find_option(role);
    for (const std::string& file :
         option.get(option.scope == Option::Scope::model ? found : settings)) {
      if (option.scope == Option::Scope::model) parts[role] = {file};
      if (option.scope != Option::Scope::model && option.kind == Option::Kind::file)
        remember_file(role, digest_in(known, key), file);
    }
  }
  remember(key_of_model(known), values_as_json(parts));
  remember_file("extend", digest_in(known, "start_image"), settings.extend);
  for (const ModelFile& file : completed.files) {
    if (file.part == "mask") remember_file("mask", digest_in(known, "mask"), file.path);
  }
  auto digests = model.digests();
  for (const Lora& lora : model.loras) remember_file("lora", digests[lora.file], lora.file);
}

Job job_to_repeat(const fs::path& video, const OptionValues& given) {
  std::optional<Json> comment = comment_in(video);
  if (!comment)
    reject("{} holds no request of SparSP's; Y4M and --no-metadata leave it out", video.string());
  const auto is_given = [&](const char* name) { return given.contains(name); };
  std::vector<std::string> replaced;
  if (is_given("image") || is_given("extend")) replaced = {"image", "extend"};
  Job job = job_in(*comment, video, given, replaced);
  job.sources.push_back({"from", video});
  Json& digests = (*comment)["digests"] = comment->value("digests", Json::object());
  for (const auto& [key, role] : options_by_digest()) {
    if (given.contains(role) && role != "model") digests.erase(key);
  }
  // A picture's digest is that of the part that the video shows.
  if (std::ranges::any_of(
          std::array{"width", "height", "frames", "preset", "convention", "video", "extend"},
          is_given)) {
    for (const char* key : {"start_image", "last_image", "source_video"}) digests.erase(key);
  }
  if (is_given("speed")) digests.erase("mask");
  if (is_given("lora")) comment->erase("loras");
  (*comment)["may_change_model"] = is_given("model");
  job.recipe = comment->dump();
  return job;
}

std::optional<Job> job_to_extend(const fs::path& video, const OptionValues& given) {
  const std::optional<Json> comment = comment_in(video);
  if (!comment) return std::nullopt;
  Job job = job_in(*comment, video, given,
                   {"image", "last-image", "video", "strength", "noise", "width", "height"});
  if (!given.contains("model")) return job;
  return Job{
      {.request = {.prompt = job.request.prompt, .negative_prompt = job.request.negative_prompt}}};
}

CompletedRequest complete_job(const Job& job, const Model& model) {
  CompletedRequest completed = model.complete(job.request);
  std::ranges::copy(job.inputs(), std::back_inserter(completed.files));
  if (job.recipe.empty()) return completed;
  const Json then = Json::parse(job.recipe);
  const Json now =
      Json::parse(request_as_json(model.info(), completed.request, Precision::automatic));
  interpret_json("the video's request", [&] {
    const auto differs = [&](const std::string& key) {
      return !digest_in(then, key).empty() && digest_in(then, key) != digest_in(now, key);
    };
    if (then.at("may_change_model") == true && differs("transformer")) return;
    for (const auto& [key, role] : options_by_digest()) {
      require(!differs(key),
              "the video was made with another {}, {:.200}; name that with --{}, or name this one "
              "to change it",
              replace_all(key, "_", " "),
              then.value("parts", Json::object())
                  .value(key, then.value(replace_all(role, "-", "_"), "its own")),
              role);
    }
    const Json loras = then.value("loras", Json::array());
    for (std::size_t i = 0; i < loras.size(); ++i) {
      require(
          !loras[i].contains("digest") || loras[i]["digest"] == now.at("loras").at(i).at("digest"),
          "the video was made with another LoRA named {:.200}; name the LoRAs with --lora",
          loras[i].value("file", ""));
    }
  });
  return completed;
}

}  // namespace sparsp
