#include "weights/checkpoint.hpp"

#include <algorithm>
#include <set>

#include "support/config.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> shards_listed_in(const fs::path& index) {
  const Config places = Config(index).section("weight_map");
  std::set<fs::path> shards;
  for (const std::string& tensor : places.keys()) {
    const fs::path name = places.get<std::string>(tensor, "");
    require(name == name.filename(), "{} lists the shard \"{}\", which is outside its folder",
            index.string(), name.string());
    shards.insert(index.parent_path() / name);
  }
  return shards;
}

std::set<fs::path> find_files(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(name);  // macOS leaves "._" twins in archives
  }
  require(!error, "cannot read {}: {}", folder.string(), error.message());
  // The shortest name is the plain one; "model.fp16.safetensors" serves when it is alone.
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  const auto first_with = [&](std::string_view part, std::string_view ending) {
    return std::ranges::find_if(names, [&](const std::string& name) {
      return name.find(part) != std::string::npos && name.ends_with(ending);
    });
  };
  if (const auto index = first_with(".safetensors.index.", "json"); index != names.end()) {
    return shards_listed_in(folder / *index);
  }
  if (const auto single = first_with("", ".safetensors"); single != names.end()) {
    require(single->find("-of-") == std::string::npos,
            "{} has shards but no .safetensors.index.json; download it again", folder.string());
    return {folder / *single};
  }
  const bool has_pickle = first_with("", ".bin") != names.end();
  reject("{} has no .safetensors file{}", folder.string(),
         has_pickle ? "; its .bin file is a pickle, which could run code and is never opened" : "");
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder) : origin_(folder.string()) {
  for (const fs::path& path : find_files(folder)) {
    SafetensorsFile shard(path);
    files_.push_back(shard.file);
    tensors_.merge(shard.tensors);
  }
}

const StoredTensor& Checkpoint::find(const std::string& name, const Shape& shape) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "{} has no tensor \"{}\", which its config.json calls for",
          origin_, name);
  const StoredTensor& tensor = found->second;
  if (tensor.shape != shape) {
    reject("tensor \"{}\" in {} has shape {}, but its config.json calls for {}", name, origin_,
           describe(tensor.shape), describe(shape));
  }
  require(tensor.is_readable(), "tensor \"{}\" in {} is {}; SparSP reads F32, F16 and BF16", name,
          origin_, tensor.type);
  return tensor;
}

}  // namespace sparsp
