#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparsp/abi.hpp"
#include "sparsp/frame.hpp"

namespace sparsp {

struct VideoSettings {
  int width = 0;
  int height = 0;
  int fps = 16;
  /// For .mp4, .mov and .mkv: "h264" or "hevc". Empty takes the format's usual one.
  std::string codec;
  /// UTF-8 to store in the file. Y4M has no place for it. Without it, a file has no metadata.
  std::string comment;
  /// Replaces a different clip that has the same path, which is otherwise moved aside.
  bool overwrite = false;
  /// For H.264, HEVC and VP9: from 1, which is the best and largest, to 51.
  std::optional<int> crf;
  /// Above 0 for stereo sound, which .mp4, .mov, .mkv and .webm keep.
  int sample_rate = 0;
};

/// Encodes frames as they come. The file appears when finish() succeeds, and never in part.
///
/// The extension picks the format: .mp4, .mov, .mkv, .webm, .gif, .y4m, or .png for one file a
/// frame, numbered from 0 where the name has "%04d" and otherwise at the end of the name. A pipe or
/// a device is sent the whole video by finish(), as Y4M if its name has no extension.
class SPARSP_API VideoWriter {
 public:
  /// Throws InvalidArgument if the path cannot be written, or the format cannot take the settings.
  VideoWriter(const std::filesystem::path& path, const VideoSettings& settings);
  VideoWriter(VideoWriter&&) noexcept;
  VideoWriter& operator=(VideoWriter&&) noexcept;
  ~VideoWriter();

  /// Before the first frame, which opens the encoder: the CUDA card that may encode, or -1 for
  /// none. It is 0 at first.
  void use_card(int index);
  /// Packed 8-bit RGB, top row first.
  void write(std::span<const std::uint8_t> rgb);
  /// Once, at any time before finish(). Returns false if the format has no place for it.
  bool write_sound(const Sound& sound);
  /// Returns where an earlier clip was moved, or an empty path: "a.1.mp4" for "a.mp4", and for
  /// "a.png" the first of its frames, "a.1_0000.png".
  std::filesystem::path finish();

  /// The encoder that opened, such as "libx264" or "h264_nvenc". Final from the first frame on.
  [[nodiscard]] std::string encoder() const;

  class SPARSP_HIDDEN Sink;

 private:
  std::size_t frame_bytes_;
  int sample_rate_;  ///< 0 once the sound is written.
  bool is_finished_ = false;
  std::unique_ptr<Sink> sink_;
};

/// Every file that a video of that many frames would create, replace or move aside: `path` itself,
/// or for .png its frames, and then those of a longer clip that is there now.
[[nodiscard]] SPARSP_API std::vector<std::filesystem::path> video_files(
    const std::filesystem::path& path, int frames);

struct VideoFileInfo {
  VideoSettings settings;
  int frames = 0;
};

struct SoundTrack {
  int sample_rate = 0;  ///< 0 if there is none.
  std::vector<float> left, right;
};

/// Decodes the formats that VideoWriter writes, and takes the same paths.
class SPARSP_API VideoReader {
 public:
  /// Throws InvalidArgument for a file that holds no video that this build can read.
  explicit VideoReader(const std::filesystem::path& path);
  VideoReader(VideoReader&&) noexcept;
  VideoReader& operator=(VideoReader&&) noexcept;
  ~VideoReader();

  [[nodiscard]] const VideoFileInfo& info() const;
  /// The next frame, upright, as packed 8-bit RGB, top row first, or nothing after the last. Throws
  /// InvalidArgument where the file is damaged.
  [[nodiscard]] std::vector<std::uint8_t> read();
  /// All of it, if it is as VideoWriter writes it.
  [[nodiscard]] SoundTrack read_sound() const;

  class SPARSP_HIDDEN Source;

 private:
  std::unique_ptr<Source> source_;
};

/// VideoReader(path).info().
[[nodiscard]] SPARSP_API VideoFileInfo inspect_video(const std::filesystem::path& path);

}  // namespace sparsp
