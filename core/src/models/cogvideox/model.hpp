#pragma once

#include "models/video_model.hpp"

namespace sparsp::cogvideox {

[[nodiscard]] Architecture read_architecture(const Config& index, const Config& transformer,
                                             const Config& vae);
[[nodiscard]] std::unique_ptr<VideoModel> open_folder(const std::filesystem::path& folder,
                                                      const ModelFiles& files);

}  // namespace sparsp::cogvideox
