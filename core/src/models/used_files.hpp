#pragma once

#include "models/video_model.hpp"

namespace sparsp {

/// Completes `info.files` from the parts and LoRAs of the model at `path`.
void list_used_files(const std::filesystem::path& path, const ModelFiles& given, VideoModel& model);

}  // namespace sparsp
