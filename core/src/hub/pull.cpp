#include <fmt/format.h>

#include <fstream>
#include <set>

#include "hub/repository.hpp"
#include "models/families.hpp"
#include "support/require.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<std::string>;

/// The names in one of the repository's folders, which is empty or ends in a slash.
Paths listed_in(const hub::Repository& repository, const std::string& folder,
                const std::string& pattern) {
  Paths paths;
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
void fetch_settings(hub::Repository& repository, const std::string& folder, Paths& weights) {
  repository.fetch(
      listed_in(repository, folder,
                R"((?<!\.index)(?<!\.index\.fp16)\.json|merges\.txt|vocab\.txt|\.model)"));
  const Paths indices = listed_in(repository, folder, R"(\.safetensors\.index\.(.*\.)?json)");
  if (indices.empty()) {
    const Paths files = listed_in(repository, folder, R"(\.safetensors)");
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

Paths fetch_pipeline_settings(hub::Repository& repository) {
  repository.fetch({"model_index.json"});
  const Config index(repository.snapshot() / "model_index.json");
  std::ignore = family_of(index);  // before the large files
  Paths weights;
  for (const std::string& part : index.keys()) fetch_settings(repository, part + "/", weights);
  if (repository.files().contains("sparsp.json")) repository.fetch({"sparsp.json"});
  return weights;
}

[[noreturn]] void ask_for_a_file(const hub::Repository& repository, const hub::Id& id) {
  constexpr std::size_t kMostNamed = 30;
  Paths choices;
  for (const auto& entry : repository.files()) {
    if (choices.size() < kMostNamed && has_match(entry.first, R"(\.(safetensors|gguf)$)"))
      choices.push_back(entry.first);
  }
  require(!choices.empty(), "{} has no safetensors or GGUF file", id.repository);
  reject("{} {}; name one of its files, as in {}/{}. It has {}", id.repository,
         id.file.empty() ? "is not one model" : "has no " + id.file, id.repository, choices[0],
         fmt::join(choices, ", "));
}

std::optional<fs::path> find_in_cache(const hub::Settings& settings, const hub::Id& id) {
  const fs::path folder = settings.cache / id.folder();
  std::string commit = id.revision;
  std::ifstream(folder / "refs" / id.revision) >> commit;
  fs::path path = folder / "snapshots" / commit;
  if (!id.file.empty()) path /= id.file;
  std::error_code error;
  return hub::is_hash(commit, 40) && fs::exists(path, error) ? std::optional(path) : std::nullopt;
}

/// Another client may have left the folder half full.
bool is_whole(const fs::path& path) {
  try {
    if (fs::is_directory(path)) std::ignore = open_model(path, {});
    return true;
  } catch (const InvalidArgument&) {
    return false;
  }
}

std::optional<fs::path> find_here(const std::string& model) {
  std::error_code error;
  const std::optional<hub::Id> id = is_valid_utf8(model) ? hub::Id::parse(model) : std::nullopt;
  // A mistyped path is no reason to ask the hub.
  if (!id || fs::exists(*fs::path(model).begin(), error) ||
      has_match(id->repository, R"(\.(safetensors|gguf|json|model|pth|ckpt|bin)$)"))
    return model;
  const std::optional<fs::path> cached = find_in_cache(hub::Settings(), *id);
  return cached && is_whole(*cached) ? cached : std::nullopt;
}

}  // namespace

fs::path pull(const std::string& id, const PullCallbacks& callbacks) {
  const std::optional<hub::Id> parsed = is_valid_utf8(id) ? hub::Id::parse(id) : std::nullopt;
  if (!parsed) reject("\"{}\" is no hub id, which looks like ORG/NAME or ORG/NAME/FILE", id);
  const hub::Settings settings;
  if (settings.is_offline) {
    const std::optional<fs::path> cached = find_in_cache(settings, *parsed);
    if (!cached) reject("{} is not in {}, and HF_HUB_OFFLINE is set", id, settings.cache.string());
    return *cached;
  }
  hub::Repository repository(settings, *parsed, callbacks);
  const auto& files = repository.files();
  Paths weights;
  if (files.contains(parsed->file)) {
    weights.push_back(parsed->file);
  } else if (parsed->file.empty() && files.contains("model_index.json")) {
    weights = fetch_pipeline_settings(repository);
  } else if (parsed->file.empty() && files.contains("config.json") &&
             listed_in(repository, "", R"(\.gguf)").empty()) {
    fetch_settings(repository, "", weights);
  } else {
    ask_for_a_file(repository, *parsed);
  }
  repository.fetch(weights);
  repository.publish();
  return parsed->file.empty() ? repository.snapshot() : repository.snapshot() / parsed->file;
}

bool needs_pull(const std::string& model) { return !find_here(model); }

fs::path locate_model(const std::string& model, const PullCallbacks& callbacks) {
  const std::optional<fs::path> here = find_here(model);
  return here ? *here : pull(model, callbacks);
}

}  // namespace sparsp
