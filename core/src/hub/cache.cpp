#include "hub/cache.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "support/config.hpp"
#include "support/json.hpp"

namespace sparsp::hub {
namespace {

namespace fs = std::filesystem;

/// Without links whose blobs have gone.
std::set<std::string> cached_names(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.exists(error)) names.insert(entry.path().filename());
  }
  return names;
}

/// `prefix` is empty, or a folder and a slash.
void add_missing_weights(const fs::path& snapshot, const std::string& prefix,
                         std::set<std::string>& missing) {
  const std::set<std::string> names = cached_names(snapshot / prefix);
  if (!names.contains("config.json")) missing.insert(prefix + "config.json");
  std::string index;
  bool has_single_file = false;
  for (const std::string& name : names) {
    if (name.find(".safetensors.index.") != std::string::npos &&
        (index.empty() || name.size() < index.size()))
      index = name;
    has_single_file |= name.ends_with(".safetensors") && name.find("-of-") == std::string::npos;
  }
  if (index.empty()) {
    if (!has_single_file) missing.insert(prefix + "*.safetensors");
    return;
  }
  const Config places = Config(snapshot / prefix / index).section("weight_map");
  for (const std::string& tensor : places.keys()) {
    const auto shard = places.get<std::string>(tensor, "");
    if (!names.contains(shard)) missing.insert(prefix + shard);
  }
}

void add_missing_part(const fs::path& snapshot, const std::string& part,
                      std::set<std::string>& missing) {
  const std::set<std::string> names = cached_names(snapshot / part);
  const auto require_one_of = [&](std::initializer_list<const char*> files) {
    if (std::ranges::none_of(files, [&](const char* file) { return names.contains(file); }))
      missing.insert(part + "/" + *files.begin());
  };
  if (part.starts_with("tokenizer")) {
    require_one_of({"tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json"});
    require_one_of({"tokenizer.json", "spiece.model", "tokenizer.model", "merges.txt"});
  } else if (part == "scheduler") {
    require_one_of({"scheduler_config.json"});
  } else if (part.ends_with("processor") || part == "feature_extractor") {
    require_one_of({"preprocessor_config.json"});
  } else {
    add_missing_weights(snapshot, part + "/", missing);
  }
}

}  // namespace

std::optional<fs::path> find_in_cache(const Settings& settings, const Id& id) {
  const fs::path folder = settings.cache / id.folder();
  std::string commit = id.revision;
  std::ifstream(folder / "refs" / id.revision) >> commit;
  fs::path path = folder / "snapshots" / commit;
  if (!id.file.empty()) path /= id.file;
  std::error_code error;
  return is_hash(commit, 40) && fs::exists(path, error) ? std::optional(path) : std::nullopt;
}

std::vector<std::string> missing_from(const fs::path& snapshot) {
  if (!fs::is_directory(snapshot)) return {};
  const std::set<std::string> names = cached_names(snapshot);
  std::set<std::string> missing;
  if (names.contains("model_index.json")) {
    const Json index = read_json(snapshot / "model_index.json");
    for (const auto& entry : index.items()) {
      // A part is a library and a class, or two nulls where the model has none.
      const Json& part = entry.value();
      if (part.is_array() && part.size() == 2 && part[1].is_string())
        add_missing_part(snapshot, entry.key(), missing);
    }
  } else if (names.contains("config.json")) {
    add_missing_weights(snapshot, "", missing);
  } else if (!names.contains("modular_model_index.json")) {
    return {"model_index.json or config.json"};
  }
  return {missing.begin(), missing.end()};
}

}  // namespace sparsp::hub
