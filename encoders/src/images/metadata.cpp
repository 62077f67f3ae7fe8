#include "metadata.hpp"

#include <libexif/exif-data.h>

#include <memory>
#include <pugixml.hpp>

namespace sparsp::images {
namespace {

constexpr RgbSpace kAdobeRgb{{0.64F, 0.33F, 0.21F, 0.71F, 0.15F, 0.06F, 0.3127F, 0.329F},
                             563.0 / 256};

void set_orientation(int orientation, StoredImage& image) {
  if (!image.orientation && orientation >= 1 && orientation <= 8) image.orientation = orientation;
}

void apply_exif(std::string_view exif, StoredImage& image) {
  const std::string header("Exif\0\0", 6);
  const std::string block = std::string(exif.starts_with(header) ? "" : header).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(unsigned_bytes(block), block.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* turn = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (turn != nullptr && turn->format == EXIF_FORMAT_SHORT && turn->size >= 2)
    set_orientation(exif_get_short(turn->data, exif_data_get_byte_order(data.get())), image);
  // Cameras mark Adobe RGB in this way, and embed no profile.
  const ExifEntry* rules =
      exif_content_get_entry(data->ifd[EXIF_IFD_INTEROPERABILITY], EXIF_TAG_INTEROPERABILITY_INDEX);
  if (rules != nullptr && !image.space && as_text(rules->data, rules->size).starts_with("R03"))
    image.space = kAdobeRgb;
}

void apply_xmp(std::string_view xmp, StoredImage& image) {
  pugi::xml_document document;
  document.load_buffer(xmp.data(), xmp.size());
  const pugi::xpath_node found = document.select_node(
      "(//* | //@*)[name() = 'tiff:Orientation' or (local-name() = 'Orientation' and "
      "namespace-uri() = 'http://ns.adobe.com/tiff/1.0/')]");
  set_orientation(found.attribute().as_int(found.node().text().as_int()), image);
}

}  // namespace

void apply_metadata(std::string_view exif, std::string_view xmp, StoredImage& image) {
  if (!exif.empty()) apply_exif(exif, image);
  if (!xmp.empty()) apply_xmp(xmp, image);
}

}  // namespace sparsp::images
