#include <dlfcn.h>

#include "sparsp/model.hpp"

namespace sparsp {

// The library lies in PREFIX/lib or a folder in it, and a build folder is laid out as a prefix.
std::filesystem::path demo_model() {
  static const char kWithinLibrary = 0;
  Dl_info library{};
  std::error_code error;
  const std::filesystem::path folder =
      ::dladdr(&kWithinLibrary, &library) != 0
          ? std::filesystem::canonical(library.dli_fname, error).parent_path()
          : "";
  const std::filesystem::path near = folder.parent_path() / "share/sparsp/demo";
  const std::filesystem::path far = folder.parent_path().parent_path() / "share/sparsp/demo";
  return !exists(near, error) && exists(far, error) ? far : near;
}

}  // namespace sparsp
