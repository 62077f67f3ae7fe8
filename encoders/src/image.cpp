#include "sparsp/image.hpp"

#include <utility>

#include "images/colour.hpp"
#include "platform/mapped_file.hpp"

namespace sparsp {
namespace {

using namespace std::string_view_literals;
using images::StoredImage;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view format;
};

constexpr std::array kOtherFormats{
    Signature{4, "ftyphe", "a HEIC image"},
    Signature{4, "ftypmif1", "a HEIC or HEIF image"},
    Signature{4, "ftypmsf1", "a HEIC or HEIF image"},
    Signature{4, "ftypcrx", "a camera's raw file"},
    Signature{4, "ftyp", "a video"},
    Signature{0, "\x1A\x45\xDF\xA3", "a video"},
    Signature{0, "\xFF\x0A", "a JPEG XL image"},
    Signature{4, "JXL ", "a JPEG XL image"},
    Signature{4, "jP  ", "a JPEG 2000 image"},
    Signature{0, "\xFF\x4F\xFF\x51", "a JPEG 2000 image"},
    Signature{0, "II*\0"sv, "a TIFF image or a camera's raw file"},
    Signature{0, "MM\0*"sv, "a TIFF image or a camera's raw file"},
    Signature{0, "II+\0"sv, "a TIFF image"},
    Signature{0, "GIF8", "a GIF image"},
    Signature{0, "BM", "a BMP image"},
    Signature{0, "8BPS", "a Photoshop document"},
    Signature{0, "v/1\x01", "an OpenEXR image"},
    Signature{0, "#?RADIANCE", "a Radiance HDR image"},
    Signature{0, "qoif", "a QOI image"},
    Signature{0, "P5\n", "a PGM image"},
    Signature{0, "P6\n", "a PPM image"},
    Signature{0, "%PDF", "a PDF document"},
    Signature{0, "<", "an SVG drawing or a web page"},
};

StoredImage decode(std::string_view file, const std::string& origin) {
  const auto has = [&](std::size_t offset, std::string_view bytes) {
    return offset <= file.size() && file.substr(offset).starts_with(bytes);
  };
  if (has(0, "\x89PNG")) return images::decode_png(file, origin);
  if (has(0, "\xFF\xD8\xFF")) return images::decode_jpeg(file, origin);
  if (has(0, "RIFF") && has(8, "WEBP")) return images::decode_webp(file, origin);
  if (has(4, "ftyp") && images::is_avif(file)) return images::decode_avif(file, origin);
  for (const auto& [offset, bytes, format] : kOtherFormats) {
    require(!has(offset, bytes), "{} is {}; save the picture as PNG, JPEG, WebP or AVIF", origin,
            format);
  }
  reject("{} is not a PNG, JPEG, WebP or AVIF image", origin);
}

Image upright_on_white(const StoredImage& stored) {
  const int orientation = stored.orientation.value_or(1);
  const bool is_turned = orientation >= 5;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{static_cast<int>(is_turned ? stored.height : stored.width),
              static_cast<int>(is_turned ? stored.width : stored.height)};
  image.rgb.reserve(stored.samples.size() / 4 * 3);
  for (std::int64_t pixel = 0; pixel < stored.width * stored.height; ++pixel) {
    std::int64_t row = pixel / image.width;
    std::int64_t column = pixel % image.width;
    if (is_turned) std::swap(row, column);
    if (mirrors_rows) row = stored.height - 1 - row;
    if (mirrors_columns) column = stored.width - 1 - column;
    const std::uint8_t* rgba = &stored.samples[4 * (row * stored.width + column)];
    for (int c = 0; c < 3; ++c) image.rgb.push_back(255 - ((255 - rgba[c]) * rgba[3] + 127) / 255);
  }
  return image;
}

}  // namespace

Image read_image(const std::filesystem::path& path, Convention convention) {
  StoredImage stored = decode(MappedFile(path).contents(), path.string());
  const bool is_plain = convention == Convention::comfyui;
  if (is_plain) {
    stored.icc_profile.clear();
    stored.space.reset();
  }
  images::convert_to_srgb(stored, path.string());
  for (std::size_t alpha = 3; is_plain && alpha < stored.samples.size(); alpha += 4)
    stored.samples[alpha] = 255;
  Image image = upright_on_white(stored);
  image.name = path.filename();
  return image;
}

}  // namespace sparsp
