#include <webp/demux.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "metadata.hpp"

namespace sparsp::images {
namespace {

std::string_view webp_chunk(const WebPDemuxer* demuxer, const char* name) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(demuxer, name, 1, &found) == 0) return {};
  const std::string_view bytes = as_text(found.chunk.bytes, found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

StoredImage decode_webp(std::string_view file, const std::string& origin) {
  const auto check = [&](bool succeeded) {
    require(succeeded, "{} is a damaged WebP file", origin);
  };
  int width = 0;
  int height = 0;
  check(WebPGetInfo(unsigned_bytes(file), file.size(), &width, &height) != 0);
  StoredImage image(width, height, 1, origin);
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
  std::copy_n(pixels, image.samples.size(), image.samples.begin());
  const WebPDemuxer* demuxer = WebPAnimDecoderGetDemuxer(decoder.get());
  image.icc_profile = webp_chunk(demuxer, "ICCP");
  apply_metadata(webp_chunk(demuxer, "EXIF"), webp_chunk(demuxer, "XMP "), image);
  return image;
}

}  // namespace sparsp::images
