#include <avif/avif.h>

#include <algorithm>
#include <memory>

#include "colour.hpp"
#include "metadata.hpp"

namespace sparsp::images {
namespace {

/// EXIF's number for a rotation and then a mirroring.
int orientation_of(const avifImage& image) {
  constexpr std::array<std::array<int, 3>, 4> kByAngle{
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const auto [axis] = image.imir;  // its name changed in libavif 1.0
  const int angle = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle : 0;
  return kByAngle.at(angle).at((image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis : 0);
}

StoredImage cropped(const StoredImage& whole, const avifCleanApertureBox& aperture,
                    const std::string& origin) {
  avifCropRect crop{};
  avifDiagnostics diagnostics{};
  // The samples are RGB by now, so the crop need not follow the chroma's grid.
  require(avifCropRectConvertCleanApertureBox(&crop, &aperture, whole.width, whole.height,
                                              AVIF_PIXEL_FORMAT_YUV444, &diagnostics) != 0,
          "{} is a damaged AVIF file: its clean aperture does not fit its pixels", origin);
  StoredImage part(crop.width, crop.height, whole.sample_bytes, origin);
  const std::int64_t left = std::int64_t{4} * whole.sample_bytes * crop.x;
  for (std::int64_t row = 0; row < part.height; ++row) {
    std::copy_n(&whole.samples[(crop.y + row) * whole.row_bytes() + left], part.row_bytes(),
                &part.samples[row * part.row_bytes()]);
  }
  return part;
}

}  // namespace

bool is_avif(std::string_view file) {
  const avifROData data{unsigned_bytes(file), file.size()};
  return avifPeekCompatibleFileType(&data) != 0;
}

StoredImage decode_avif(std::string_view file, const std::string& origin) {
  const std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> decoder(avifDecoderCreate(),
                                                                     avifDecoderDestroy);
  if (!decoder) throw std::bad_alloc();
  const auto check = [&](avifResult result) {
    require(result != AVIF_RESULT_NO_CODEC_AVAILABLE,
            "{} needs an AV1 decoder, which this libavif lacks; convert it to PNG", origin);
    require(result == AVIF_RESULT_OK, "{} is a damaged AVIF file: {}", origin,
            avifResultToString(result));
  };
  decoder->strictFlags = AVIF_STRICT_DISABLED;  // libheif long left out boxes that these demand
  check(avifDecoderSetIOMemory(decoder.get(), unsigned_bytes(file), file.size()));
  check(avifDecoderParse(decoder.get()));
  check(avifDecoderNextImage(decoder.get()));
  const avifImage& coded = *decoder->image;

  StoredImage image(coded.width, coded.height, coded.depth > 8 ? 2 : 1, origin);
  avifRGBImage rgb{};
  avifRGBImageSetDefaults(&rgb, &coded);
  rgb.depth = 8 * image.sample_bytes;
  rgb.pixels = image.samples.data();
  rgb.rowBytes = image.row_bytes();
  check(avifImageYUVToRGB(&coded, &rgb));
  if ((coded.transformFlags & AVIF_TRANSFORM_CLAP) != 0) image = cropped(image, coded.clap, origin);

  image.icc_profile = as_text(coded.icc.data, coded.icc.size);
  image.space = space_from_cicp(coded.colorPrimaries, coded.transferCharacteristics, origin);
  // The boxes say how to show it. An orientation in EXIF only repeats them.
  if (const int orientation = orientation_of(coded); orientation != 1 || coded.exif.size > 0)
    image.orientation = orientation;
  apply_metadata({}, as_text(coded.xmp.data, coded.xmp.size), image);
  return image;
}

}  // namespace sparsp::images
