#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <span>
#include <sstream>

#include "colour.hpp"
#include "metadata.hpp"

namespace sparsp::images {
namespace {

/// The data of the first such chunk. libpng knows cICP only from 1.6.45 on, and drops a profile
/// that it dislikes without saying so.
std::optional<std::string_view> png_chunk(std::string_view file, std::string_view type) {
  // A chunk is its length, its type, its data and a checksum.
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    if (file.substr(at + 4, 4) == type) return file.substr(at + 8, length);
    at += length + 12;
  }
  return std::nullopt;
}

std::string inflate_profile(std::string_view chunk, const std::string& origin) {
  chunk.remove_prefix(std::min(chunk.find('\0') + 2, chunk.size()));  // its name and method
  uLongf size = uLongf{16} << 20U;
  std::vector<std::uint8_t> profile(size);
  require(uncompress(profile.data(), &size, unsigned_bytes(chunk), chunk.size()) == Z_OK,
          "{} has a damaged colour profile; export it again as sRGB", origin);
  return std::string(as_text(profile.data(), size));
}

/// ImageMagick's form of EXIF: a name, a length, and hexadecimal digits.
std::string decode_raw_profile(const std::string& text) {
  std::istringstream stream(text);
  std::string bytes;
  std::string skipped;
  stream >> skipped >> skipped;
  for (std::array<char, 3> digits{}; stream >> digits[0] >> digits[1];)
    bytes += static_cast<char>(std::strtol(digits.data(), nullptr, 16));
  return bytes;
}

class PngReader {
 public:
  PngReader(std::string_view file, const std::string& origin)
      : file_(file), unread_(file), origin_(origin) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage read() {
    png_read_info(png_, info_);
    StoredImage image(png_get_image_width(png_, info_), png_get_image_height(png_, info_),
                      png_get_bit_depth(png_, info_) == 16 ? 2 : 1, origin_);
    read_colour_space(image);
    read_pixels(image);
    // Text may follow the pixels. A file that ends without its last chunk is still whole.
    if (png_chunk(file_, "IEND")) png_read_end(png_, info_);
    const std::optional<std::string_view> exif = png_chunk(file_, "eXIf");
    apply_metadata(exif ? std::string(*exif) : decode_raw_profile(text("Raw profile type exif")),
                   text("XML:com.adobe.xmp"), image);
    return image;
  }

 private:
  // libpng expects this not to return, and frees everything with its structures.
  [[noreturn]] static void on_error(png_structp png, const char* reason) {
    reject("{} is a damaged PNG file: {}", static_cast<PngReader*>(png_get_error_ptr(png))->origin_,
           reason);
  }

  static void on_read(png_structp png, png_bytep bytes, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) on_error(png, "it ends early");
    std::copy_n(unread.begin(), count, bytes);
    unread.remove_prefix(count);
  }

  [[nodiscard]] std::optional<RgbSpace> chromaticities() const {
    std::array<png_fixed_point, 8> xy{};
    auto& [red_x, red_y, green_x, green_y, blue_x, blue_y, white_x, white_y] = xy;
    if (png_get_cHRM_fixed(png_, info_, &white_x, &white_y, &red_x, &red_y, &green_x, &green_y,
                           &blue_x, &blue_y) == 0)
      return std::nullopt;
    RgbSpace space;
    std::ranges::transform(xy, space.chromaticities.begin(),
                           [](png_fixed_point value) { return static_cast<float>(value) / 1e5F; });
    if (double gamma = 0; png_get_gAMA(png_, info_, &gamma) != 0) space.gamma = 1 / gamma;
    return space;
  }

  /// In the order of precedence that the standard gives.
  void read_colour_space(StoredImage& image) {
    if (const auto cicp = png_chunk(file_, "cICP"); cicp && cicp->size() == 4) {
      image.space = space_from_cicp(unsigned_bytes(*cicp)[0], unsigned_bytes(*cicp)[1], origin_);
      require(cicp->back() != 0, "{} has narrow-range samples; export it as sRGB", origin_);
    } else if (const auto profile = png_chunk(file_, "iCCP")) {
      image.icc_profile = inflate_profile(*profile, origin_);
    } else if (const auto space = chromaticities(); space && !has_srgb_primaries(*space)) {
      image.space = space;
    } else {
      png_set_alpha_mode(png_, PNG_ALPHA_PNG, PNG_DEFAULT_sRGB);  // applies a gAMA chunk
    }
  }

  void read_pixels(StoredImage& image) {
    png_set_expand(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (std::int64_t row = 0; row < passes * image.height; ++row)
      png_read_row(png_, &image.samples[row % image.height * image.row_bytes()], nullptr);
  }

  [[nodiscard]] std::string text(std::string_view keyword) const {
    png_textp entries = nullptr;
    const auto count = static_cast<std::size_t>(png_get_text(png_, info_, &entries, nullptr));
    for (const png_text& entry : std::span(entries, count)) {
      if (entry.key == keyword) return entry.text;
    }
    return {};
  }

  std::string_view file_;
  std::string_view unread_;
  const std::string& origin_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                            [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

StoredImage decode_png(std::string_view file, const std::string& origin) {
  return PngReader(file, origin).read();
}

}  // namespace sparsp::images
