#include <cstdio>  // before jpeglib.h, which needs it

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <cstdlib>
#include <memory>

#include "metadata.hpp"

namespace sparsp::images {
namespace {

using namespace std::string_view_literals;

constexpr int kMetadataMarker = JPEG_APP0 + 1;
constexpr int kProfileMarker = JPEG_APP0 + 2;

const std::string& origin_of(j_common_ptr decoder) {
  return *static_cast<const std::string*>(decoder->client_data);
}

// libjpeg expects this not to return, and frees everything when the decoder is destroyed.
[[noreturn]] void on_jpeg_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> reason{};
  decoder->err->format_message(decoder, reason.data());
  reject("{} is a damaged JPEG file: {}", origin_of(decoder), reason.data());
}

/// Stray bytes between markers are common and harmless, but these warnings mean wrong pixels.
void on_jpeg_message(j_common_ptr decoder, int /*level*/) {
  for (const int code :
       {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC, JWRN_BOGUS_ICC}) {
    if (decoder->err->msg_code == code) on_jpeg_error(decoder);
  }
}

/// A small file can hold enough scans to take hours.
void limit_scans(j_common_ptr decoder) {
  constexpr int kMostScans = 500;
  require(reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number <= kMostScans,
          "{} is a damaged JPEG file: it has over {} scans", origin_of(decoder), kMostScans);
}

std::string_view metadata_after(const jpeg_decompress_struct& decoder, std::string_view label) {
  for (jpeg_saved_marker_ptr saved = decoder.marker_list; saved != nullptr; saved = saved->next) {
    const std::string_view data = as_text(saved->data, saved->data_length);
    if (saved->marker == kMetadataMarker && data.starts_with(label))
      return data.substr(label.size());
  }
  return {};
}

std::string jpeg_profile(jpeg_decompress_struct& decoder) {
  JOCTET* bytes = nullptr;
  unsigned size = 0;
  if (jpeg_read_icc_profile(&decoder, &bytes, &size) == FALSE) return {};
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return std::string(as_text(bytes, size));
}

}  // namespace

StoredImage decode_jpeg(std::string_view file, const std::string& origin) {
  std::string name = origin;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors), .client_data = &name};
  errors.error_exit = on_jpeg_error;
  errors.emit_message = on_jpeg_message;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(
      &decoder, jpeg_destroy_decompress);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, unsigned_bytes(file), file.size());
  for (const int marker : {kMetadataMarker, kProfileMarker})
    jpeg_save_markers(&decoder, marker, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);

  StoredImage image(decoder.image_width, decoder.image_height, 1, origin);
  image.is_cmyk = decoder.out_color_space == JCS_CMYK;
  image.icc_profile = jpeg_profile(decoder);
  apply_metadata(metadata_after(decoder, "Exif\0\0"sv),
                 metadata_after(decoder, "http://ns.adobe.com/xap/1.0/\0"sv), image);
  if (!image.is_cmyk) decoder.out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = &image.samples[decoder.output_scanline * image.row_bytes()];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  return image;
}

}  // namespace sparsp::images
