#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/image_limit.hpp"
#include "support/require.hpp"

namespace sparsp::images {

/// An RGB colour space that a file describes by numbers.
struct RgbSpace {
  std::array<float, 8> chromaticities{};  ///< x and y of red, green, blue and white.
  std::optional<double> gamma;            ///< Without one, the curve of sRGB.
};

/// A picture as its file holds it, with what the file says about showing it.
struct StoredImage {
  StoredImage(std::int64_t columns, std::int64_t rows, int bytes, const std::string& origin)
      : width(columns), height(rows), sample_bytes(bytes) {
    require(width > 0 && height > 0 && width <= kMostPixels / height,
            "{} has {}x{} pixels; the limit is {} in all", origin, width, height, kMostPixels);
    samples.resize(row_bytes() * height);
  }

  [[nodiscard]] std::int64_t row_bytes() const { return 4 * width * sample_bytes; }

  std::int64_t width;
  std::int64_t height;
  int sample_bytes;                   ///< 1, or 2 in the host's order.
  std::vector<std::uint8_t> samples;  ///< RGBA, or CMYK with 255 for no ink.
  bool is_cmyk = false;
  std::string icc_profile;
  std::optional<RgbSpace> space;   ///< Counts where there is no profile.
  std::optional<int> orientation;  ///< 1 to 8, as EXIF numbers them.
};

inline const std::uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

inline std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// `origin` names the file in the InvalidArgument that these throw.
[[nodiscard]] StoredImage decode_avif(std::string_view file, const std::string& origin);
[[nodiscard]] StoredImage decode_jpeg(std::string_view file, const std::string& origin);
[[nodiscard]] StoredImage decode_png(std::string_view file, const std::string& origin);
[[nodiscard]] StoredImage decode_webp(std::string_view file, const std::string& origin);

[[nodiscard]] bool is_avif(std::string_view file);

}  // namespace sparsp::images
