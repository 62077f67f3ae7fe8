#include "image_comments.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace sparsp {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kPngSignatureBytes = 8;
constexpr std::size_t kPngHeaderEnd = 33;
/// The chunk's type and keyword; it is not compressed, and has no language or translation.
constexpr std::string_view kPngCommentStart = "iTXtComment\0\0\0\0\0"sv;
constexpr std::string_view kGifCommentStart = "!\xFE";

std::string big_endian(std::size_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
          static_cast<char>(value >> 8U), static_cast<char>(value)};
}

/// Takes up to `count` bytes off the front.
std::string_view take(std::string_view& bytes, std::size_t count) {
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(front.size());
  return front;
}

std::size_t take_number(std::string_view& bytes, std::size_t count) {
  std::size_t value = 0;
  for (const char byte : take(bytes, count)) value = value << 8U | static_cast<std::uint8_t>(byte);
  return value;
}

void skip_gif_palette(std::string_view& gif, std::size_t flags) {
  if ((flags & 0x80U) != 0) take(gif, std::size_t{6} << (flags & 7U));
}

}  // namespace

std::string with_png_comment(std::string_view png, std::string_view comment) {
  if (comment.empty()) return std::string(png);
  const std::string body = std::string(kPngCommentStart).append(comment);
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return std::string(png.substr(0, kPngHeaderEnd))
      .append(big_endian(body.size() - 4) + body + big_endian(checksum))
      .append(png.substr(kPngHeaderEnd));
}

std::string read_png_comment(std::string_view png) {
  take(png, kPngSignatureBytes);
  while (!png.empty()) {
    const std::size_t length = take_number(png, 4);
    const std::string_view body = take(png, 4 + length);
    if (body.starts_with(kPngCommentStart))
      return std::string(body.substr(kPngCommentStart.size()));
    take(png, 4);
  }
  return {};
}

bool starts_with_png_comment(std::string_view png) {
  take(png, kPngHeaderEnd + 4);
  return png.starts_with(kPngCommentStart);
}

std::string_view png_preamble(std::string_view png) {
  std::string_view rest = png;
  take(rest, kPngSignatureBytes);
  while (rest.size() >= 8 && rest.substr(4, 4) != "IDAT") take(rest, take_number(rest, 4) + 8);
  return png.substr(0, png.size() - rest.size());
}

void append_gif_comment(const std::filesystem::path& gif, std::string_view comment) {
  if (comment.empty()) return;
  std::fstream file(gif, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(-1, std::ios::end) << kGifCommentStart;  // over the trailer
  while (!comment.empty()) {
    const std::string_view piece = take(comment, 255);
    file << static_cast<char>(piece.size()) << piece;
  }
  if (!(file << "\0;"sv).flush()) throw std::runtime_error("cannot write the GIF's comment");
}

std::string read_gif_comment(std::string_view gif) {
  take(gif, 10);
  const std::size_t screen_flags = take_number(gif, 1);
  take(gif, 2);
  skip_gif_palette(gif, screen_flags);
  while (gif.starts_with('!') || gif.starts_with(',')) {
    const bool is_comment = gif.starts_with(kGifCommentStart);
    if (take(gif, 1) == ",") {
      take(gif, 8);
      skip_gif_palette(gif, take_number(gif, 1));
    }
    take(gif, 1);
    std::string text;
    for (std::size_t length = take_number(gif, 1); length > 0; length = take_number(gif, 1)) {
      const std::string_view piece = take(gif, length);
      if (is_comment) text += piece;
    }
    if (is_comment) return text;
  }
  return {};
}

}  // namespace sparsp
