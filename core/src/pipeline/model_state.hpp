#pragma once

#include "models/digests.hpp"
#include "models/video_model.hpp"

namespace sparsp {

struct Model::State {
  State(const std::filesystem::path& given_path, const ModelFiles& given);

  std::unique_ptr<const VideoModel> files;
  FileWatch watch;
  /// What opens the same files again from anywhere, whatever is put beside them meanwhile.
  std::filesystem::path path;
  ModelFiles parts;
  bool has_chosen_vae;  ///< The caller named it.
};

}  // namespace sparsp
