#pragma once

#include "platform/pending_file.hpp"
#include "sparsp/video.hpp"

namespace sparsp {

class VideoWriter::Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  virtual void use_card(int /*index*/) {}
  virtual void write(std::span<const std::uint8_t> rgb) = 0;
  virtual bool write_sound(const Sound& /*sound*/) { return false; }
  virtual std::filesystem::path finish() = 0;
  [[nodiscard]] virtual std::string encoder() const = 0;
};

using Sink = VideoWriter::Sink;

/// In lower case, with its dot.
[[nodiscard]] std::string extension_of(const std::filesystem::path& path);

/// Returns where a different file was moved, if anywhere.
std::filesystem::path commit(PendingFile& file, bool overwrite);

[[nodiscard]] std::unique_ptr<Sink> open_y4m(const std::filesystem::path& path,
                                             const VideoSettings& settings);

// A build without FFmpeg has versions of these that say so.
[[nodiscard]] std::unique_ptr<Sink> open_container(const std::filesystem::path& path,
                                                   const VideoSettings& settings);
[[nodiscard]] std::unique_ptr<Sink> open_png_frames(const std::filesystem::path& path,
                                                    const VideoSettings& settings);

}  // namespace sparsp
