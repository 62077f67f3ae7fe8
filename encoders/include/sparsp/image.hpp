#pragma once

#include <filesystem>

#include "sparsp/request.hpp"

namespace sparsp {

/// Reads a PNG, JPEG, WebP or AVIF file of up to 2^28 pixels, told apart by its first bytes. It
/// comes upright and in sRGB, as its metadata says, with white behind what is transparent. Of an
/// animation, the first frame. Throws InvalidArgument for anything else, and for HDR.
/// ComfyUI ignores both the colour profile and the transparency.
[[nodiscard]] SPARSP_API Image read_image(const std::filesystem::path& path,
                                          Convention convention = Convention::diffusers);

}  // namespace sparsp
