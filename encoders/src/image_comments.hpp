#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// FFmpeg neither writes nor reads the comments of PNG and GIF files.

namespace sparsp {

[[nodiscard]] std::string with_png_comment(std::string_view png, std::string_view comment);
[[nodiscard]] std::string read_png_comment(std::string_view png);
/// Whether the file has a comment just where with_png_comment() puts it.
[[nodiscard]] bool starts_with_png_comment(std::string_view png);
/// All that comes before the pixels, which the frames of one clip share.
[[nodiscard]] std::string_view png_preamble(std::string_view png);

void append_gif_comment(const std::filesystem::path& gif, std::string_view comment);
[[nodiscard]] std::string read_gif_comment(std::string_view gif);

}  // namespace sparsp
