#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "platform/descriptors.hpp"
#include "platform/file_names.hpp"
#include "png_sequence.hpp"
#include "sink.hpp"
#include "source.hpp"
#include "support/image_limit.hpp"
#include "support/require.hpp"

namespace sparsp {

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

std::filesystem::path commit(PendingFile& file, bool overwrite) {
  if (!overwrite) return file.commit_keeping_old();
  file.commit();
  return {};
}

VideoWriter::VideoWriter(const std::filesystem::path& path, const VideoSettings& settings)
    : frame_bytes_(std::size_t{3} * settings.width * settings.height),
      sample_rate_(settings.sample_rate) {
  require(settings.width > 0 && settings.height > 0 && settings.fps > 0,
          "a video's width, height and frame rate must be positive");
  require(settings.width <= kMostPixels / settings.height,
          "a frame of {}x{} pixels is too large; the limit is {} in all", settings.width,
          settings.height, kMostPixels);
  const std::string extension =
      !path.has_extension() && is_stream(path) ? ".y4m" : extension_of(path);
  const bool has_choice = std::set<std::string>{".mp4", ".mov", ".mkv"}.contains(extension);
  require(
      has_choice || std::set<std::string>{".webm", ".gif", ".png", ".y4m"}.contains(extension),
      "cannot tell the format of {}; end its name in .mp4, .mov, .mkv, .webm, .gif, .png or .y4m",
      path.string());
  require(settings.codec.empty() ||
              (has_choice && (settings.codec == "h264" || settings.codec == "hevc")),
          "cannot write {} as {}; the codecs h264 and hevc go with .mp4, .mov and .mkv",
          path.string(), settings.codec);
  require(!settings.crf || has_choice || extension == ".webm",
          "a crf goes with .mp4, .mov, .mkv and .webm, not with {}", path.string());
  require(settings.crf.value_or(1) >= 1 && settings.crf <= 51, "crf is {}; it must be from 1 to 51",
          settings.crf.value_or(1));
  const auto open = extension == ".png" ? open_png_frames : open_container;
  sink_ = (extension == ".y4m" ? open_y4m : open)(path, settings);
}

VideoWriter::VideoWriter(VideoWriter&&) noexcept = default;
VideoWriter& VideoWriter::operator=(VideoWriter&&) noexcept = default;
VideoWriter::~VideoWriter() = default;

void VideoWriter::use_card(int index) { sink_->use_card(index); }

void VideoWriter::write(std::span<const std::uint8_t> rgb) {
  require(!is_finished_, "the video is finished, and takes no more frames");
  require(rgb.size() == frame_bytes_, "a frame of this video has {} bytes, not {}", frame_bytes_,
          rgb.size());
  sink_->write(rgb);
}

bool VideoWriter::write_sound(const Sound& sound) {
  require(!is_finished_ && sample_rate_ > 0, "the video takes no more sound");
  require(sound.sample_rate == sample_rate_ && sound.left.size() == sound.right.size(),
          "the sound must have {} samples a second, and as many on both sides", sample_rate_);
  sample_rate_ = 0;
  return sink_->write_sound(sound);
}

std::filesystem::path VideoWriter::finish() {
  require(!std::exchange(is_finished_, true), "the video is already finished");
  return sink_->finish();
}

std::string VideoWriter::encoder() const { return sink_->encoder(); }

std::vector<std::filesystem::path> video_files(const std::filesystem::path& path, int frames) {
  if (extension_of(path) != ".png") return {path};
  const PngSequence sequence(path);
  std::vector<std::filesystem::path> files;
  files.reserve(std::max(frames, 0));
  for (int frame = 0; frame < frames; ++frame) files.push_back(sequence.path_of(frame));
  for (const EarlierFrame& frame : sequence.earlier_clip(frames)) {
    if (frame.number >= frames) files.push_back(sequence.path_of(frame.number));
  }
  return files;
}

VideoReader::VideoReader(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  if (extension == ".png" && !is_readable_file(path)) source_ = read_png_frames(path);
  if (!source_) source_ = extension == ".y4m" ? read_y4m(path) : read_container(path);
}

VideoReader::VideoReader(VideoReader&&) noexcept = default;
VideoReader& VideoReader::operator=(VideoReader&&) noexcept = default;
VideoReader::~VideoReader() = default;

const VideoFileInfo& VideoReader::info() const { return source_->info(); }

std::vector<std::uint8_t> VideoReader::read() { return source_->read(); }

SoundTrack VideoReader::read_sound() const { return source_->read_sound(); }

VideoFileInfo inspect_video(const std::filesystem::path& path) { return VideoReader(path).info(); }

}  // namespace sparsp
