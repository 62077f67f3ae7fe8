#pragma once

#include "stored_image.hpp"

namespace sparsp::images {

/// The space that ITU-T H.273's code points name. Throws InvalidArgument for HDR.
[[nodiscard]] RgbSpace space_from_cicp(int primaries, int transfer, const std::string& origin);

[[nodiscard]] bool has_srgb_primaries(const RgbSpace& space);

/// Leaves 8-bit RGBA. Samples that are in sRGB already, or untagged, keep their values.
void convert_to_srgb(StoredImage& image, const std::string& origin);

}  // namespace sparsp::images
