#pragma once

#include "models/video_model.hpp"

namespace sparsp {

struct Model::State {
  std::unique_ptr<const VideoModel> files;
  /// What it was opened with, as absolute paths.
  std::filesystem::path path;
  ModelFiles given;
};

}  // namespace sparsp
