#include "weights/weight_file.hpp"

#include "support/require.hpp"
#include "weights/gguf.hpp"
#include "weights/safetensors.hpp"

namespace sparsp {
namespace {

bool starts_as_pickle(std::string_view contents) {
  return contents.starts_with("PK\x03\x04") ||
         (contents.size() > 2 && contents[0] == '\x80' && contents[1] <= 5);
}

bool is_lfs_pointer(std::string_view contents) {
  return contents.starts_with("version https://git-lfs");
}

}  // namespace

WeightFile::WeightFile(std::filesystem::path from)
    : path(std::move(from)), file(path), is_gguf(file.contents().starts_with("GGUF")) {
  const std::string origin = path.string();
  const std::string_view contents = file.contents();
  if (is_gguf) {
    read_gguf(origin, *this);
    return;
  }
  require(!is_lfs_pointer(contents), "{} is a Git LFS pointer, not the weights; run git lfs pull",
          origin);
  require(starts_as_safetensors(contents) || !starts_as_pickle(contents),
          "{} is a pickle, which could run code and is never opened; get its .safetensors or .gguf "
          "version, as from "
          "Comfy-Org/Wan_2.2_ComfyUI_Repackaged",
          origin);
  require(starts_as_safetensors(contents), "{} is not a safetensors or GGUF file", origin);
  read_safetensors(origin, *this);
}

bool WeightFile::looks_like_one(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view contents = file.contents();
  return contents.starts_with("GGUF") || starts_as_safetensors(contents) ||
         starts_as_pickle(contents) || is_lfs_pointer(contents);
}

}  // namespace sparsp
