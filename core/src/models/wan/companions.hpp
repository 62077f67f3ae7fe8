#pragma once

#include "models/wan/model.hpp"

namespace sparsp::wan {

/// Opens a transformer's file, or the one model in a folder, with the other parts that `files`
/// names or that lie near it. One InvalidArgument names all that are missing.
[[nodiscard]] std::unique_ptr<VideoModel> open_files(const std::filesystem::path& path,
                                                     const ModelFiles& files);

}  // namespace sparsp::wan
