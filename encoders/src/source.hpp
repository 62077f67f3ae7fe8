#pragma once

#include "sparsp/video.hpp"

namespace sparsp {

class VideoReader::Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  [[nodiscard]] virtual const VideoFileInfo& info() const = 0;
  [[nodiscard]] virtual std::vector<std::uint8_t> read() = 0;
  [[nodiscard]] virtual SoundTrack read_sound() const { return {}; }
};

using Source = VideoReader::Source;

[[nodiscard]] std::unique_ptr<Source> read_y4m(const std::filesystem::path& path);
/// Null unless the sequence that the path stands for has a first frame.
[[nodiscard]] std::unique_ptr<Source> read_png_frames(const std::filesystem::path& path);
/// A build without FFmpeg has a version that says so.
[[nodiscard]] std::unique_ptr<Source> read_container(const std::filesystem::path& path);

}  // namespace sparsp
