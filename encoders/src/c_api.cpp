#include "sparsp/jobs.hpp"
#include "sparsp/video.h"
#include "sparsp/video.hpp"
#include "support/c_guard.hpp"
#include "support/strings.hpp"

struct sparsp_video {
  sparsp::VideoWriter writer;
  int width;
  int height;
  int sample_rate;
};

sparsp_status sparsp_video_open(const char* path, int width, int height, int fps,
                                sparsp_video** video) {
  return sparsp_video_open_with(path, width, height, fps, nullptr, video);
}

sparsp_status sparsp_video_open_with(const char* path, int width, int height, int fps,
                                     const char* const* options, sparsp_video** video) {
  using namespace sparsp;
  return open_guarded(video, [&] {
    RunSettings settings;
    OptionValues given = options_by_name(options);
    const auto take = [&](const char* name, const char* usual) {
      const auto node = given.extract(name);
      return node ? node.mapped().back() : usual;
    };
    const std::string comment = take("comment", "");
    const int rate = parse_number<int>(take("sample-rate", "0")).value_or(-1);
    require(rate >= 0, "sample-rate must be a whole number");
    for (const auto& [name, texts] : given) {
      require(name == "codec" || name == "crf" || name == "overwrite",
              "there is no option \"{}\" here; use codec, crf, overwrite, sample-rate, comment",
              name);
      find_option(name)->set(settings, texts.back());
    }
    return std::make_unique<sparsp_video>(
        sparsp_video{{non_null(path, "the path"),
                      {width, height, fps, settings.codec, comment, settings.request.overwrite,
                       settings.crf, rate}},
                     width,
                     height,
                     rate});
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

sparsp_status sparsp_video_write_sound(sparsp_video* video, const float* left, const float* right,
                                       size_t samples) {
  using namespace sparsp;
  return guarded([&] {
    sparsp_video& own = *non_null(video, "the video");
    require(own.writer.write_sound({own.sample_rate,
                                    {non_null(left, "left"), samples},
                                    {non_null(right, "right"), samples}}),
            "this format has no sound; use .mp4, .mov, .mkv or .webm");
  });
}

sparsp_status sparsp_video_finish(sparsp_video* video) {
  return sparsp::guarded([&] { sparsp::non_null(video, "the video")->writer.finish(); });
}

void sparsp_video_close(sparsp_video* video) { delete video; }

sparsp_status sparsp_make_videos(const char* const* options,
                                 const sparsp_job_callbacks* callbacks) {
  using namespace sparsp;
  return guarded([&] {
    const auto own = as_given(callbacks);
    std::exception_ptr first_failure;
    JobCallbacks told;
    told.on_start = [&](const Job& job, const auto&...) {
      return Callbacks{[&own, index = job.index](const Progress& progress) {
        if (own.on_progress != nullptr)
          cancel_if(own.on_progress(own.user, index, static_cast<sparsp_stage>(progress.stage),
                                    progress.done, progress.total));
      }};
    };
    told.on_end = [&](const Job& job, const JobResult& result) {
      if (!first_failure) first_failure = result.failure;
      if (own.on_end != nullptr)
        cancel_if(own.on_end(own.user, result_as_json(job, result).c_str()));
    };
    if (own.should_cancel != nullptr)
      told.should_cancel = [&] { return own.should_cancel(own.user) != 0; };
    run_jobs(list_jobs(options_by_name(options)), told);
    if (first_failure) std::rethrow_exception(first_failure);
  });
}
