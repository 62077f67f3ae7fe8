#include "sparsp/video.h"
#include "sparsp/video.hpp"
#include "support/c_guard.hpp"

struct sparsp_video {
  sparsp::VideoWriter writer;
  int width;
  int height;
};

sparsp_status sparsp_video_open(const char* path, int width, int height, int fps,
                                sparsp_video** video) {
  return sparsp::open_guarded(video, [&] {
    return std::make_unique<sparsp_video>(
        sparsp_video{{sparsp::non_null(path, "the path"), {width, height, fps}}, width, height});
  });
}

sparsp_status sparsp_video_write(sparsp_video* video, const sparsp_image* frame) {
  using namespace sparsp;
  return guarded([&] {
    const auto [width, height, rgb] = *non_null(frame, "the frame");
    sparsp_video& own = *non_null(video, "the video");
    require(width == own.width && height == own.height,
            "a frame of {}x{} does not fit a video of {}x{}", width, height, own.width, own.height);
    own.writer.write({non_null(rgb, "the frame's rgb"), std::size_t{3} * width * height});
  });
}

sparsp_status sparsp_video_finish(sparsp_video* video) {
  return sparsp::guarded([&] { sparsp::non_null(video, "the video")->writer.finish(); });
}

void sparsp_video_close(sparsp_video* video) { delete video; }
