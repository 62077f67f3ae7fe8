#include "weights/weight_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/config.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

bool is_shard_index(const std::string& name) {
  return name.find(".safetensors.index.") != std::string::npos && name.ends_with(".json");
}

/// Where "-00001-of-00002" starts in a shard's name.
std::size_t shard_number_at(const std::string& name) {
  const std::size_t of = name.rfind("-of-");
  if (of == std::string::npos || of == 0) return std::string::npos;
  const std::size_t dash = name.find_last_not_of("0123456789", of - 1);
  return dash + 1 < of ? dash : std::string::npos;
}

/// What the shards, the index and the precisions of one set of weights have in common.
std::string stem_of_weights(const std::string& name) {
  std::string stem = name.substr(0, std::min(name.rfind(".safetensors"), shard_number_at(name)));
  for (const char* precision : {".fp32", ".fp16", ".bf16", ".fp8"}) {
    // Diffusers has put it both before and after a shard's number.
    remove_suffix(stem, precision);
  }
  return stem;
}

std::set<fs::path> shards_listed_in(const fs::path& index) {
  const Config places = Config(index).section("weight_map");
  std::set<fs::path> shards;
  for (const std::string& tensor : places.keys()) {
    const fs::path name = places.get<std::string>(tensor, "");
    require(name == name.filename(), "{} lists the shard \"{}\", which is outside its folder",
            index.string(), name.string());
    shards.insert(index.parent_path() / name);
  }
  require(!shards.empty(), "{} lists no shards; download it again", index.string());
  return shards;
}

/// The shortest first: that is the plain one, and "model.fp16.safetensors" serves when it is alone.
std::vector<std::string> names_in_folder(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(name);  // macOS leaves "._" twins in archives
  }
  require(!error, "cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  return names;
}

std::string first_few(std::vector<std::string> names) {
  constexpr std::size_t kMost = 4;
  const std::size_t count = names.size();
  names.resize(std::min(count, kMost));
  return fmt::format("{}{}", fmt::join(names, ", "),
                     count > kMost ? fmt::format(" and {} more", count - kMost) : "");
}

[[noreturn]] void reject_folder(const fs::path& folder, std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) {
    return std::ranges::none_of(std::array{".pth", ".pt", ".ckpt", ".bin"},
                                [&](const char* ending) { return name.ends_with(ending); });
  });
  require(!names.empty(), "{} has no .safetensors file", folder.string());
  reject(
      "{} has no .safetensors file, only {}; a pickle could run code and is never opened, so get "
      "its .safetensors version",
      folder.string(), first_few(names));
}

}  // namespace

std::set<fs::path> weight_files_in(const fs::path& folder) {
  const std::vector<std::string> names = names_in_folder(folder);
  std::map<std::string, std::string> by_stem;
  for (const std::string& name : names) {
    if (is_shard_index(name)) by_stem.emplace(stem_of_weights(name), name);
  }
  const bool has_index = !by_stem.empty();
  for (const std::string& name : names) {
    // An index may call its shards anything.
    const bool is_listed = has_index && shard_number_at(name) != std::string::npos;
    if (name.ends_with(".safetensors") && !is_listed) by_stem.emplace(stem_of_weights(name), name);
  }
  if (by_stem.empty()) reject_folder(folder, names);

  std::vector<std::string> all;
  std::vector<std::string> own;  // as Diffusers, Transformers and PEFT name them
  for (const auto& [stem, name] : by_stem) {
    all.push_back(name);
    if (stem == "diffusion_pytorch_model" || stem == "model" || stem == "adapter_model")
      own.push_back(name);
  }
  const std::vector<std::string>& chosen = own.empty() ? all : own;
  require(chosen.size() == 1,
          "{} holds several sets of weights, {}; name one file, or move the others",
          folder.string(), first_few(chosen));
  if (is_shard_index(chosen[0])) return shards_listed_in(folder / chosen[0]);
  require(shard_number_at(chosen[0]) == std::string::npos,
          "{} has shards but no .safetensors.index.json; download it again", folder.string());
  return {folder / chosen[0]};
}

}  // namespace sparsp
