#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "sparsp/export.h"

namespace sparsp {

struct VideoSettings {
  int width = 0;
  int height = 0;
  int fps = 16;
  /// For .mp4, .mov and .mkv: "h264" or "hevc". Empty takes the format's usual one.
  std::string codec;
  /// UTF-8 to store in the file. Y4M has no place for it.
  std::string comment;
};

/// Encodes frames as they come. The file appears when finish() succeeds, and never in part.
///
/// The extension picks the format: .mp4, .mov, .mkv, .webm, .gif, .y4m, or .png for one file a
/// frame, numbered from 0 where the name has "%04d" and otherwise at the end of the name.
class SPARSP_API VideoWriter {
 public:
  /// Tries the path and opens the encoder, and throws InvalidArgument if either fails.
  VideoWriter(const std::filesystem::path& path, const VideoSettings& settings);
  VideoWriter(VideoWriter&&) noexcept;
  VideoWriter& operator=(VideoWriter&&) noexcept;
  ~VideoWriter();

  /// Packed 8-bit RGB, top row first.
  void write(std::span<const std::uint8_t> rgb);
  void finish();

  /// The encoder that opened, such as "libx264" or "h264_nvenc".
  [[nodiscard]] std::string encoder() const;

  class SPARSP_HIDDEN Sink;

 private:
  std::size_t frame_bytes_;
  std::unique_ptr<Sink> sink_;
};

struct VideoFileInfo {
  VideoSettings settings;
  int frames = 0;
};

/// Throws InvalidArgument for a file that holds no video that this build can read.
[[nodiscard]] SPARSP_API VideoFileInfo inspect_video(const std::filesystem::path& path);

}  // namespace sparsp
