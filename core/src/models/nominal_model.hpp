#pragma once

#include "models/video_model.hpp"

namespace sparsp {

/// Whether `model` is a well-known size, or a folder that has configs and no transformer's weights.
[[nodiscard]] bool is_nominal(const std::string& model);

/// Such a model for dry runs alone: its tensors have shapes and no values. Large matrices are FP8,
/// as in ComfyUI's files, and the text encoder has the size of UMT5-XXL.
[[nodiscard]] std::unique_ptr<VideoModel> open_nominal(const std::string& model);

}  // namespace sparsp
