#include "sink.hpp"
#include "source.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& path) {
  reject(
      "{} needs FFmpeg, which this build lacks; use a .y4m file, or install FFmpeg's libraries and "
      "rebuild",
      path.string());
}

}  // namespace

std::unique_ptr<Sink> open_container(const std::filesystem::path& path,
                                     const VideoSettings& /*settings*/) {
  refuse(path);
}

std::unique_ptr<Sink> open_png_frames(const std::filesystem::path& path,
                                      const VideoSettings& /*settings*/) {
  refuse(path);
}

std::unique_ptr<Source> read_container(const std::filesystem::path& path) { refuse(path); }

}  // namespace sparsp
