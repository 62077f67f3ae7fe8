#include "request/pictures.hpp"

#include <cmath>

#include "models/framing.hpp"
#include "support/require.hpp"

namespace sparsp {
namespace {

void require_whole(const Image& image) {
  require(image.width > 0 && image.height > 0 &&
              image.rgb.size() == std::size_t{3} * image.width * image.height,
          "an image of {}x{} pixels cannot have {} bytes", image.width, image.height,
          image.rgb.size());
}

/// Gives the sides that are unset the picture's aspect, at `area` if both are.
void follow_aspect(const Image& image, double area, const Axes& stride, Request& request) {
  const double aspect = 1.0 * image.width / image.height;
  const auto rounded = [](double side, int step) {
    return step * static_cast<int>(std::clamp(std::round(side / step), 1.0, 1e6));
  };
  const double width = request.width    ? *request.width
                       : request.height ? *request.height * aspect
                                        : std::sqrt(area * aspect);
  if (!request.width) request.width = rounded(width, stride[2]);
  if (!request.height) request.height = rounded(width / aspect, stride[1]);
}

void follow_length(int available, int usual, int multiple, CompletedRequest& completed) {
  std::optional<int>& frames = completed.request.frames;
  if (frames) return;
  frames = (std::min(available, usual) - 1) / multiple * multiple + 1;
  if (*frames < available)
    completed.notes.push_back(
        fmt::format("only the source video's first {} frames are used", *frames));
}

void check_uses(const VideoModel& model, const Request& request) {
  const std::string& family = model.architecture.family;
  const ModelInfo& info = model.info;
  require(request.image || info.image_use != ImageUse::required, "{} needs a start image", family);
  require(!request.image || info.image_use != ImageUse::none,
          "{} takes no start image; MiniMax-H3, Wan2.2 TI2V-5B and Wan's image-to-video models do",
          family);
  require(request.last_image || info.last_image_use != ImageUse::required, "{} needs a last image",
          family);
  require(!request.last_image || info.last_image_use != ImageUse::none,
          "{} takes no last image; MiniMax-H3, Wan2.2 I2V-A14B and Wan2.1 FLF2V do", family);
  require(!request.last_image || request.frames > 1,
          "a video with a last image needs more than one frame");
  require(request.video || !request.strength,
          "a strength is for a source video, and there is none");
}

}  // namespace

void follow_pictures(const Request& defaults, const Architecture& model,
                     CompletedRequest& completed) {
  constexpr double kLargestKeptArea = 1280 * 720;
  Request& request = completed.request;
  const double usual_area = 1.0 * defaults.width.value_or(1) * defaults.height.value_or(1);
  for (const auto& image : {request.image, request.last_image}) {
    if (image) require_whole(*image);
  }
  require(!request.video || !model.takes_keyframes, "{} cannot start from a video; Wan can",
          model.family);
  if (request.video && !request.video->frames.empty()) {
    const std::vector<Image>& frames = request.video->frames;
    std::ranges::for_each(frames, require_whole);
    follow_aspect(
        frames[0],
        std::min(1.0 * frames[0].width * frames[0].height, std::max(usual_area, kLargestKeptArea)),
        model.token_stride(), request);
    follow_length(count_of(frames), defaults.frames.value_or(1), model.frame_multiple, completed);
  }
  if (const auto& image = request.image ? request.image : request.last_image) {
    const auto [shorter, longer] = std::minmax(image->width, image->height);
    follow_aspect(*image, std::min(usual_area, std::pow(model.short_side, 2) * longer / shorter),
                  model.token_stride(), request);
  }
}

Conditions settle_conditions(const VideoModel& model, const Axes& grid,
                             CompletedRequest& completed) {
  Request& request = completed.request;
  const Convention convention = request.convention_in_use();
  const Framing framing(grid, model.architecture.token_stride(), convention);
  const auto middle_of = [&](const Image& image, const char* name) {
    std::optional<Image> middle = framing.crop(image);
    if (middle)
      completed.notes.push_back(fmt::format(
          "the {0} is {1}x{2} and the video {3}x{4}, so only the {0}'s middle is used", name,
          image.width, image.height, request.width.value_or(0), request.height.value_or(0)));
    return middle;
  };
  // A checkpoint's has done its work, and has no frames.
  const auto video = request.video && !request.video->frames.empty() ? request.video : nullptr;
  if (video) {
    require(request.frames <= count_of(video->frames), "the source video has {} frames, not {}",
            video->frames.size(), request.frames.value_or(0));
    const Image first = middle_of(video->frames[0], "source").value_or(video->frames[0]);
    if (!request.image && model.info.image_use == ImageUse::required)
      request.image = std::make_shared<Image>(first);
  }
  check_uses(model, request);
  // Here, so that what is cut off reaches no stored file. ComfyUI shows CLIP all of a picture.
  const bool keeps_whole = convention == Convention::comfyui && model.architecture.image_width > 0;
  for (const auto& [image, name] :
       {std::pair(&request.image, "image"), {&request.last_image, "last image"}}) {
    std::optional<Image> middle = *image ? middle_of(**image, name) : std::nullopt;
    if (middle && !keeps_whole) *image = std::make_shared<Image>(std::move(*middle));
  }
  return {request.image, request.last_image, video, convention};
}

}  // namespace sparsp
