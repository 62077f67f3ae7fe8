#include "sparsp/image.hpp"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>
#include <webp/demux.h>

#include <algorithm>
#include <utility>

#include "support/bytes.hpp"
#include "support/image_limit.hpp"
#include "support/mapped_file.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

struct Rgba {
  Rgba(std::int64_t columns, std::int64_t rows, const std::string& origin)
      : width(columns), height(rows) {
    require(width > 0 && height > 0 && width <= kMostPixels / height,
            "{} has {}x{} pixels; the limit is {} in all", origin, width, height, kMostPixels);
    bytes.resize(4 * width * height);
  }

  std::int64_t width, height;
  std::vector<std::uint8_t> bytes;
  std::string exif;  ///< As libexif takes it, or empty.
};

const std::uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::string with_exif_header(std::string_view data) {
  const std::string header("Exif\0\0", 6);
  return std::string(data.starts_with(header) ? "" : header).append(data);
}

Rgba decode_png(std::string_view file, const std::string& origin) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> owner(&png, png_image_free);
  const auto check = [&](int succeeded) {
    require(succeeded != 0, "{} is a damaged PNG file: {}", origin, std::string(png.message));
  };
  check(png_image_begin_read_from_memory(&png, file.data(), file.size()));
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Rgba image(png.width, png.height, origin);
  check(png_image_finish_read(&png, nullptr, image.bytes.data(), 0, nullptr));
  // A chunk is its length, its kind, its data and a checksum.
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = __builtin_bswap32(value_in<std::uint32_t>(file.substr(at)));
    if (file.substr(at + 4, 4) == "eXIf")
      image.exif = with_exif_header(file.substr(at + 8, length));
    at += length + 12;
  }
  return image;
}

Rgba decode_jpeg(std::string_view file, const std::string& origin) {
  const std::unique_ptr<void, int (*)(void*)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    // Stray bytes between markers are common and harmless, but an early end is not.
    const std::string reason = status == 0 ? "" : tjGetErrorStr2(decoder.get());
    require(status == 0 || (tjGetErrorCode(decoder.get()) == TJERR_WARNING &&
                            reason.find("remature end") == std::string::npos),
            "{} is a damaged JPEG file: {}", origin, reason);
  };
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colours = 0;
  check(tjDecompressHeader3(decoder.get(), unsigned_bytes(file), file.size(), &width, &height,
                            &sampling, &colours));
  Rgba image(width, height, origin);
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  check(tjDecompress2(decoder.get(), unsigned_bytes(file), file.size(), image.bytes.data(), width,
                      0, height, has_inks ? TJPF_CMYK : TJPF_RGBA, TJFLAG_LIMITSCANS));
  for (std::size_t i = 0; has_inks && i < image.bytes.size(); ++i)
    image.bytes[i] = i % 4 == 3 ? 255 : (image.bytes[i] * image.bytes[i | 3U] + 127) / 255;
  image.exif = file.substr(0, 1U << 20U);
  return image;
}

Rgba decode_webp(std::string_view file, const std::string& origin) {
  const auto check = [&](bool succeeded) {
    require(succeeded, "{} is a damaged WebP file", origin);
  };
  int width = 0;
  int height = 0;
  check(WebPGetInfo(unsigned_bytes(file), file.size(), &width, &height) != 0);
  Rgba image(width, height, origin);
  const WebPData data{unsigned_bytes(file), file.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* pixels = nullptr;
  int time = 0;
  check(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0 &&
        std::cmp_equal(canvas.canvas_width, image.width) &&
        std::cmp_equal(canvas.canvas_height, image.height) &&
        WebPAnimDecoderGetNext(decoder.get(), &pixels, &time) != 0);
  std::copy_n(pixels, image.bytes.size(), image.bytes.begin());
  if (WebPChunkIterator chunk;
      WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &chunk) != 0) {
    image.exif =
        with_exif_header({reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size});
    WebPDemuxReleaseChunkIterator(&chunk);
  }
  return image;
}

/// 1 to 8, as EXIF numbers them.
int orientation_in(std::string_view exif) {
  if (exif.empty()) return 1;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(unsigned_bytes(exif), exif.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image upright_on_white(const Rgba& stored) {
  const int orientation = orientation_in(stored.exif);
  const bool is_turned = orientation >= 5;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{static_cast<int>(is_turned ? stored.height : stored.width),
              static_cast<int>(is_turned ? stored.width : stored.height)};
  image.rgb.reserve(stored.bytes.size() / 4 * 3);
  for (std::int64_t pixel = 0; pixel < stored.width * stored.height; ++pixel) {
    std::int64_t row = pixel / image.width;
    std::int64_t column = pixel % image.width;
    if (is_turned) std::swap(row, column);
    if (mirrors_rows) row = stored.height - 1 - row;
    if (mirrors_columns) column = stored.width - 1 - column;
    const std::uint8_t* rgba = &stored.bytes[4 * (row * stored.width + column)];
    for (int c = 0; c < 3; ++c) image.rgb.push_back(255 - ((255 - rgba[c]) * rgba[3] + 127) / 255);
  }
  return image;
}

}  // namespace

Image read_image(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view contents = file.contents();
  const bool is_webp =
      contents.size() > 12 && contents.starts_with("RIFF") && contents.substr(8, 4) == "WEBP";
  const auto decode = contents.starts_with("\x89PNG")        ? decode_png
                      : contents.starts_with("\xFF\xD8\xFF") ? decode_jpeg
                      : is_webp                              ? decode_webp
                                                             : nullptr;
  if (decode == nullptr) reject("{} is not a PNG, JPEG or WebP image", path.string());
  Image image = upright_on_white(decode(contents, path.string()));
  image.name = path.filename();
  return image;
}

}  // namespace sparsp
