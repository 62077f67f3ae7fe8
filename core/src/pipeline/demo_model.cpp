#include "platform/environment.hpp"
#include "sparsp/model.hpp"

namespace sparsp {

// The library lies in PREFIX/lib or a folder in it, and a build folder is laid out as a prefix.
std::filesystem::path demo_model() {
  const std::filesystem::path above = binary_folder().parent_path();
  const std::filesystem::path near = above / "share/sparsp/demo";
  const std::filesystem::path far = above.parent_path() / "share/sparsp/demo";
  std::error_code error;
  return !exists(near, error) && exists(far, error) ? far : near;
}

}  // namespace sparsp
