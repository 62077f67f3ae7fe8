#pragma once

#include "models/video_model.hpp"

namespace sparsp {

struct Model::State {
  std::unique_ptr<const VideoModel> files;
};

}  // namespace sparsp
