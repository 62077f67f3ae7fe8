#include <fmt/format.h>

#include <set>

#include "hub/cache.hpp"
#include "hub/local_names.hpp"
#include "hub/repository.hpp"
#include "models/families.hpp"
#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

using RepoPaths = std::vector<std::string>;

/// The names in one of the repository's folders, which is empty or ends in a slash.
RepoPaths listed_in(const hub::Repository& repository, const std::string& folder,
                    const std::string& pattern) {
  RepoPaths paths;
  for (const auto& entry : repository.files()) {
    const std::string& path = entry.first;
    if (path.starts_with(folder) &&
        has_match(path.substr(folder.size()), "^(?!.*/).*(" + pattern + ")$"))
      paths.push_back(path);
  }
  // As on disk, the shortest name is the plain one, and the others are variants.
  std::ranges::stable_sort(paths, {}, &std::string::size);
  return paths;
}

/// Fetches the folder's small files, and adds the weights that it needs to `weights`.
void fetch_settings(hub::Repository& repository, const std::string& folder, RepoPaths& weights) {
  repository.fetch(
      listed_in(repository, folder,
                R"((?<!\.index)(?<!\.index\.fp16)\.json|merges\.txt|vocab\.txt|\.model)"));
  const RepoPaths indices = listed_in(repository, folder, R"(\.safetensors\.index\.(.*\.)?json)");
  if (indices.empty()) {
    const RepoPaths files = listed_in(repository, folder, R"(\.safetensors)");
    require(!files.empty() || listed_in(repository, folder, R"(\.(bin|pth|pt|ckpt))").empty(),
            "the weights in \"{}\" are pickles, which could run code and are never opened; use a "
            "repository with safetensors",
            folder.empty() ? "/" : folder);
    if (!files.empty()) weights.push_back(files[0]);
    return;
  }
  repository.fetch({indices[0]});
  const Config places = Config(repository.snapshot() / indices[0]).section("weight_map");
  std::set<std::string> shards;
  for (const std::string& tensor : places.keys())
    shards.insert(folder + places.get<std::string>(tensor, ""));
  for (const std::string& shard : shards) {
    require(repository.files().contains(shard),
            "{} lists the shard \"{}\", which the repository lacks", indices[0], shard);
    weights.push_back(shard);
  }
}

RepoPaths fetch_pipeline_settings(hub::Repository& repository) {
  const std::string name = repository.files().contains("model_index.json")
                               ? "model_index.json"
                               : "modular_model_index.json";
  repository.fetch({name});
  const Config index(repository.snapshot() / name);
  std::ignore = family_of(index);  // before the large files
  RepoPaths weights;
  for (const std::string& part : index.keys()) {
    // H3's model for references, which is as large as the one that runs.
    if (part != "transformer_ref") fetch_settings(repository, part + "/", weights);
  }
  if (repository.files().contains("sparsp.json")) repository.fetch({"sparsp.json"});
  return weights;
}

[[noreturn]] void ask_for_a_file(const hub::Repository& repository, const hub::Id& id) {
  constexpr std::size_t kMostNamed = 30;
  RepoPaths choices;
  for (const auto& entry : repository.files()) {
    if (choices.size() < kMostNamed && has_match(entry.first, R"(\.(safetensors|gguf)$)"))
      choices.push_back(entry.first);
  }
  if (choices.empty()) throw hub::Unavailable(id.repository + " has no safetensors or GGUF file");
  throw hub::Unavailable(fmt::format("{} {}; name one of its files, as in {}/{}. It has {}",
                                     id.repository,
                                     id.file.empty() ? "is not one model" : "has no " + id.file,
                                     id.repository, choices[0], fmt::join(choices, ", ")));
}

std::optional<hub::Id> parse_id(const std::string& name) {
  return is_valid_utf8(name) ? hub::Id::parse(name) : std::nullopt;
}

bool is_whole(const fs::path& cached) {
  try {
    if (!hub::missing_from(cached).empty()) return false;
    if (fs::is_directory(cached)) std::ignore = open_model(cached, {});
    return true;
  } catch (const InvalidArgument&) {
    return false;
  }
}

bool is_on_disk(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

/// Nothing if only the hub can tell.
std::optional<fs::path> find_here(const std::string& name) {
  const std::optional<hub::Id> id = parse_id(name);
  if (!id || is_on_disk(name)) return name;
  const bool may_be_path = !hub::is_explicit_id(name);
  if (may_be_path && is_on_disk(*fs::path(name).begin())) return name;
  const hub::Settings settings;
  // Offline, half a model may do: its other parts can be named, and loading says what it lacks.
  if (std::optional<fs::path> cached = hub::find_in_cache(settings, *id);
      cached && (settings.is_offline || is_whole(*cached)))
    return cached;
  if (may_be_path && (hub::starts_with_usual_folder(*id) || hub::ends_as_a_path(*id))) return name;
  return std::nullopt;
}

fs::path whole_in_cache(const hub::Settings& settings, const hub::Id& id, const std::string& name) {
  const std::optional<fs::path> cached = hub::find_in_cache(settings, id);
  if (!cached) {
    throw hub::Unavailable(
        fmt::format("{} is not in {}, and HF_HUB_OFFLINE is set", name, settings.cache.string()));
  }
  const RepoPaths missing = hub::missing_from(*cached);
  require(missing.empty(), "{} is only partly in {}, and HF_HUB_OFFLINE is set; it lacks {}", name,
          settings.cache.string(), fmt::join(missing, ", "));
  return *cached;
}

fs::path download(const hub::Settings& settings, const hub::Id& id,
                  const PullCallbacks& callbacks) {
  hub::Repository repository(settings, id, callbacks);
  const auto& files = repository.files();
  RepoPaths weights;
  if (files.contains(id.file)) {
    weights.push_back(id.file);
  } else if (id.file.empty() &&
             (files.contains("model_index.json") || files.contains("modular_model_index.json"))) {
    weights = fetch_pipeline_settings(repository);
  } else if (id.file.empty() && files.contains("config.json") &&
             listed_in(repository, "", R"(\.gguf)").empty()) {
    fetch_settings(repository, "", weights);
  } else {
    ask_for_a_file(repository, id);
  }
  repository.fetch(weights);
  repository.publish();
  return id.file.empty() ? repository.snapshot() : repository.snapshot() / id.file;
}

}  // namespace

fs::path pull(const std::string& id, const PullCallbacks& callbacks) {
  const std::optional<hub::Id> parsed = parse_id(id);
  if (!parsed) reject("\"{}\" is no hub id, which looks like ORG/NAME or ORG/NAME/FILE", id);
  require(hub::is_explicit_id(id) || !hub::starts_with_usual_folder(*parsed),
          "{} looks like a path, so the hub is not asked; if it is a hub id, end it in @main or @ "
          "and a commit",
          id);
  const hub::Settings settings;
  return settings.is_offline ? whole_in_cache(settings, *parsed, id)
                             : download(settings, *parsed, callbacks);
}

bool needs_pull(const std::string& model) { return !find_here(model); }

fs::path locate_model(const std::string& model, const PullCallbacks& callbacks) {
  if (const std::optional<fs::path> here = find_here(model)) return *here;
  const auto with_local_name = [&](const std::exception& error) {
    std::error_code ignored;
    return fmt::format("{} does not exist, and {}", fs::absolute(model, ignored).string(),
                       error.what());
  };
  try {
    return pull(model, callbacks);
  } catch (const hub::Unavailable& error) {
    throw InvalidArgument(with_local_name(error));
  } catch (const hub::Unreachable& error) {
    throw std::runtime_error(with_local_name(error));
  }
}

}  // namespace sparsp
