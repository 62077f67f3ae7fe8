#pragma once

#include "models/digests.hpp"
#include "models/video_model.hpp"

namespace sparsp {

struct OpenModel {
  OpenModel(const std::filesystem::path& given_path, const ModelFiles& given);

  std::unique_ptr<VideoModel> files;
  std::shared_ptr<const FileWatch> watch;
  bool has_chosen_vae;  ///< The caller named it.
};

struct Model::State : OpenModel {
  using OpenModel::OpenModel;
};

}  // namespace sparsp
