#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace sparsp {

using Paths = std::vector<std::filesystem::path>;

/// The files of weights in `folder`, and in its folders down to `depth`, the largest first.
/// Shards count as their folder. Pickles are listed, so that a refusal can name them.
[[nodiscard]] Paths list_weights(const std::filesystem::path& folder, int depth);
/// The folder of a shard, and any other path itself.
[[nodiscard]] std::filesystem::path whole_of(const std::filesystem::path& file);

/// The places where a model's user keeps its other files: as ComfyUI sorts them, or a Diffusers
/// folder does.
class ModelFolders {
 public:
  /// Such as "vae", in all the spellings that are in use.
  using Kinds = std::vector<std::string>;

  /// `model` is a file or a folder. Throws InvalidArgument for an unreadable
  /// extra_model_paths.yaml.
  explicit ModelFolders(const std::filesystem::path& model);

  /// The folders of these kinds in groups, the nearest group first.
  [[nodiscard]] std::vector<Paths> folders(const Kinds& kinds) const;
  /// The weights in each of those groups.
  [[nodiscard]] std::vector<Paths> weights(const Kinds& kinds) const;
  /// The extra_model_paths.yaml that was read, if any.
  [[nodiscard]] const std::filesystem::path& settings() const { return settings_; }

 private:
  void add_roots_above(std::filesystem::path folder);
  void read_settings_for(const std::filesystem::path& model);

  Paths roots_;
  std::filesystem::path settings_;
  std::multimap<std::string, std::filesystem::path> extra_;
};

/// `name` itself if it exists, or if no `loras` folder near `model` holds it. Throws
/// InvalidArgument if several files have that name.
[[nodiscard]] std::filesystem::path find_lora(const std::filesystem::path& name,
                                              const std::filesystem::path& model);

}  // namespace sparsp
