#include "models/finding/model_folders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "models/finding/extra_paths.hpp"
#include "support/require.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

/// Users sort their models into folders of their own, a few levels deep.
constexpr int kSortingDepth = 4;

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path way = fs::relative(path, folder, error);
  return !way.empty() && *way.begin() != "..";
}

/// A file that is reached in two ways counts once.
void add_once(Paths& files, const fs::path& file, std::set<fs::path>& seen) {
  std::error_code error;
  if (seen.insert(fs::weakly_canonical(file, error)).second) files.push_back(file);
}

}  // namespace

fs::path whole_of(const fs::path& file) {
  const std::string name = file.filename();
  const bool is_shard = is_valid_utf8(name) && has_match(name, R"(-\d{5}-of-\d{5}\.safetensors$)");
  return is_shard ? fs::absolute(file).parent_path() : file;
}

Paths list_weights(const fs::path& folder, int depth) {
  static const std::set<fs::path> kEndings{".safetensors", ".gguf", ".sft", ".pth",
                                           ".pt",          ".ckpt", ".bin"};
  std::error_code error;
  std::set<std::pair<std::uintmax_t, fs::path>, std::greater<>> found;
  const auto options = fs::directory_options::follow_directory_symlink |
                       fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, options, error); entry != end(entry);
       entry.increment(error)) {
    // Hidden files are downloads under way, a trash, or the "._" twins that macOS leaves.
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (!is_hidden && kEndings.contains(entry->path().extension()))
      found.emplace(entry->file_size(error), whole_of(entry->path()));
  }
  Paths files;
  std::set<fs::path> seen;
  for (const auto& entry : found) add_once(files, entry.second, seen);
  return files;
}

ModelFolders::ModelFolders(const fs::path& model) {
  std::error_code error;
  for (const fs::path& path : {fs::absolute(model), fs::canonical(model, error)}) {
    add_roots_above(fs::is_directory(path, error) ? path : path.parent_path());
  }
  read_settings_for(model);
}

void ModelFolders::add_roots_above(fs::path folder) {
  folder = (folder / "").lexically_normal().parent_path();
  for (int level = 0; level < kSortingDepth + 3 && folder.has_relative_path(); ++level) {
    std::error_code error;
    // Only ComfyUI's own `models`: a home folder may have one too.
    const bool is_comfyui = level == 0 || fs::exists(folder / kExtraPathsFile, error);
    for (const fs::path& root : {folder, is_comfyui ? folder / "models" : folder}) {
      if (std::ranges::count(roots_, root) == 0) roots_.push_back(root);
    }
    folder = folder.parent_path();
  }
}

void ModelFolders::read_settings_for(const fs::path& model) {
  std::error_code error;
  for (const fs::path& root : roots_) {
    if (!fs::exists(root / kExtraPathsFile, error)) continue;
    extra_ = read_extra_paths(settings_ = root / kExtraPathsFile);
    return;
  }
  // A model on another disk knows nothing of the ComfyUI that lists it, but its user may be there.
  for (const fs::path& root : {fs::current_path(error), fs::current_path(error) / "ComfyUI"}) {
    if (!fs::exists(root / kExtraPathsFile, error)) continue;
    auto extra = read_extra_paths(root / kExtraPathsFile);
    if (std::ranges::none_of(extra, [&](const auto& kind) { return lies_in(model, kind.second); }))
      continue;
    extra_ = std::move(extra);
    settings_ = root / kExtraPathsFile;
    roots_.push_back(root / "models");
    return;
  }
}

std::vector<Paths> ModelFolders::folders(const Kinds& kinds) const {
  std::vector<Paths> groups;
  for (const fs::path& root : roots_) {
    Paths& group = groups.emplace_back();
    for (const std::string& kind : kinds) group.push_back(root / kind);
    if (root != settings_.parent_path() / "models") continue;
    for (const auto& [kind, folder] : extra_) {
      if (std::ranges::count(kinds, kind) > 0) group.push_back(folder);
    }
  }
  return groups;
}

std::vector<Paths> ModelFolders::weights(const Kinds& kinds) const {
  std::vector<Paths> groups;
  std::set<fs::path> seen;
  for (const Paths& group : folders(kinds)) {
    Paths& files = groups.emplace_back();
    for (const fs::path& folder : group) {
      for (const fs::path& file : list_weights(folder, kSortingDepth)) add_once(files, file, seen);
    }
  }
  return groups;
}

fs::path find_lora(const fs::path& name, const fs::path& model) {
  std::error_code error;
  if (name.empty() || name.is_absolute() || fs::exists(name, error)) return name;
  // Workflows that were saved on Windows have backslashes.
  const std::string wanted = replace_all(name.string(), "\\", "/");
  const ModelFolders::Kinds kinds{"loras", "Lora"};
  const ModelFolders near(model);
  for (const Paths& group : near.folders(kinds)) {
    for (const fs::path& folder : group) {
      for (const char* ending : {"", ".safetensors"}) {
        if (fs::exists(folder / (wanted + ending), error)) return folder / (wanted + ending);
      }
    }
  }
  for (Paths files : near.weights(kinds)) {
    std::erase_if(files, [&](fs::path file) {
      return !file.string().ends_with("/" + wanted) &&
             !file.replace_extension().string().ends_with("/" + wanted);
    });
    if (files.empty()) continue;
    require(files.size() == 1, "several LoRAs are called {}; name one of them: {}", name.string(),
            fmt::join(std::vector<std::string>(files.begin(), files.end()), ", "));
    return files[0];
  }
  return name;
}

}  // namespace sparsp
