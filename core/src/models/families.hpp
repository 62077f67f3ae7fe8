#pragma once

#include "models/video_model.hpp"

namespace sparsp {

/// The families that SparSP runs, by the name of their Diffusers pipeline.
struct Family {
  std::string_view pipeline;
  Architecture (*read_architecture)(const Config& index, const Config& transformer,
                                    const Config& vae);
  std::unique_ptr<VideoModel> (*open)(const std::filesystem::path& folder, const ModelFiles& files);
};

/// A Diffusers folder's model_index.json, or that of a modular pipeline, whether or not it exists.
[[nodiscard]] std::filesystem::path index_in(const std::filesystem::path& folder);

/// Throws InvalidArgument, and names the pipeline, if the model_index.json is of no such family.
[[nodiscard]] const Family& family_of(const Config& index);

/// The folder's own name, or a hub id if it lies in the hub's cache.
[[nodiscard]] std::string name_of_folder(const std::filesystem::path& folder);

/// Of published models, such as "wan-14b-720p".
[[nodiscard]] std::vector<std::string> known_size_names();
/// That of one of those, or of a Diffusers folder.
[[nodiscard]] Architecture architecture_named(const std::string& model);

/// Reads only the configs of a Diffusers folder.
[[nodiscard]] Architecture read_architecture(const std::filesystem::path& folder);

[[nodiscard]] std::unique_ptr<VideoModel> open_model(const std::filesystem::path& path,
                                                     const ModelFiles& files);

/// From the JSON of its three configs.
[[nodiscard]] Architecture architecture_of(const std::string& name, const char* index,
                                           const char* transformer, const char* vae);
/// For a model as architecture_named() takes it. 0 if it has one expert.
[[nodiscard]] double expert_boundary_of(const std::string& model);

}  // namespace sparsp
