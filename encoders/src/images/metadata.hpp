#pragma once

#include "stored_image.hpp"

namespace sparsp::images {

/// Fills in what `image` lacks of its orientation and colour space. Either block may be empty, and
/// EXIF comes before XMP.
void apply_metadata(std::string_view exif, std::string_view xmp, StoredImage& image);

}  // namespace sparsp::images
