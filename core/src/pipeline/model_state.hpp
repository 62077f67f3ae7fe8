#pragma once

#include "models/wan/model.hpp"

namespace sparsp {

struct Model::State {
  explicit State(const std::filesystem::path& folder);

  wan::Model files;
  ModelInfo info;
};

}  // namespace sparsp
