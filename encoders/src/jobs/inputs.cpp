#include "sparsp/image.hpp"
#include "sparsp/jobs.hpp"
#include "sparsp/video.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

std::shared_ptr<SourceVideo> read_source(const std::filesystem::path& path, int most) {
  VideoReader reader(path);
  const VideoSettings& stored = reader.info().settings;
  auto video =
      std::make_shared<SourceVideo>(SourceVideo{.fps = stored.fps, .name = path.filename()});
  while (std::ssize(video->frames) < most) {
    Image frame{stored.width, stored.height, reader.read()};
    if (frame.rgb.empty()) break;
    video->frames.push_back(std::move(frame));
  }
  require(!video->frames.empty(), "{} has no frames", path.string());
  return video;
}

void go_on_from(const std::filesystem::path& path, const ModelInfo& model, Request& request) {
  constexpr int kLargestKeptArea = 1280 * 720;
  require(model.image_use != ImageUse::none,
          "{} cannot extend a video; name Wan2.2 TI2V-5B or one of Wan's image-to-video models "
          "with --model",
          model.family);
  require(request.frames != 1, "a video of one frame would add nothing to {}", path.string());
  VideoReader reader(path);
  const VideoSettings& stored = reader.info().settings;
  Image last{stored.width, stored.height};
  for (auto rgb = reader.read(); !rgb.empty(); rgb = reader.read()) last.rgb = rgb;
  require(!last.rgb.empty(), "{} has no frames", path.string());
  if (!request.width && !request.height && last.width * last.height <= kLargestKeptArea) {
    request.width = last.width;
    request.height = last.height;
  }
  if (!request.fps && stored.fps > 0) request.fps = stored.fps;
  request.image = std::make_shared<Image>(std::move(last));
}

}  // namespace

std::vector<ModelFile> Job::inputs() const {
  std::vector<ModelFile> all = sources;
  for (const ModelFile& file : {ModelFile{"image", image},
                                {"last_image", last_image},
                                {"video", video},
                                {"extend", extend}}) {
    if (file.path.empty()) continue;
    std::error_code error;
    for (const auto& path :
         exists(file.path, error) ? std::vector{file.path} : video_files(file.path, 1))
      all.push_back({file.part, path});
  }
  return all;
}

void read_inputs(RunSettings& settings, const ModelInfo& model) {
  Request& request = settings.request;
  const Convention convention = request.convention_in_use();
  if (!settings.image.empty())
    request.image = std::make_shared<Image>(read_image(settings.image, convention));
  if (!settings.last_image.empty())
    request.last_image = std::make_shared<Image>(read_image(settings.last_image, convention));
  // A few more, for the rounding of the length and to see whether any are left.
  const int most_frames =
      std::min(request.frames.value_or(model.defaults.frames.value_or(1)), 1 << 20) + 8;
  if (!settings.video.empty()) request.video = read_source(settings.video, most_frames);
  if (!settings.extend.empty()) go_on_from(settings.extend, model, request);
}

}  // namespace sparsp
