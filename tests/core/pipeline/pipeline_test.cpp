#include "sparsp/pipeline.hpp"

#include <atomic>

#include "sparsp/errors.hpp"
#include "tests/support/backends.hpp"

namespace sparsp::testing {
namespace {

class Generation : public OnEveryBackend {
 protected:
  static Pipeline pipeline_on(int ranks) {
    return {Model(SPARSP_DEMO_MODEL),
            {GetParam().device, ranks, type() == DType::f32 ? Precision::fp32 : Precision::bf16}};
  }

  static Request small_request() {
    return {.prompt = "a red circle moving left",
            .width = 96,
            .height = 80,
            .frames = 17,
            .steps = 2,
            .strategy = Strategy::sparsp};
  }

  static std::vector<std::uint8_t> pixels_of(Pipeline& pipeline, const Request& request) {
    std::vector<std::uint8_t> pixels;
    pipeline.generate(request, {.on_frame = [&](const Frame& frame) {
                        EXPECT_EQ(pixels.size(), frame.index * frame.rgb.size());
                        pixels.insert(pixels.end(), frame.rgb.begin(), frame.rgb.end());
                      }});
    return pixels;
  }
};

TEST_P(Generation, CancellingAtAnyPointReleasesEveryRankAndSpoilsNoLaterRun) {
  Pipeline fresh = pipeline_on(3);
  const std::vector<std::uint8_t> expected = pixels_of(fresh, small_request());
  EXPECT_EQ(expected.size(), 96 * 80 * 3 * 17);

  Pipeline pipeline = pipeline_on(3);
  for (const int checks : {0, 2, 30, 200, 20, 45, 72}) {
    std::atomic<int> left = checks;
    const auto run = [&] {
      pipeline.generate(small_request(), {.should_cancel = [&] { return left-- <= 0; }});
    };
    EXPECT_THAT(run, ::testing::Throws<Cancelled>()) << checks;
  }
  EXPECT_EQ(pixels_of(pipeline, small_request()), expected);
}

TEST_P(Generation, RunsASingleTokenOnMoreRanksThanItHasBlocks) {
  Request request = small_request();
  request.width = request.height = 16;
  request.frames = 1;
  Pipeline one = pipeline_on(1);
  Pipeline many = pipeline_on(5);
  EXPECT_EQ(pixels_of(many, request), pixels_of(one, request));
}

TEST_P(Generation, TheLastPreviewIsTheFirstFrameAndChangesNothing) {
  Pipeline pipeline = pipeline_on(2);
  std::vector<std::vector<std::uint8_t>> previews;
  std::vector<std::uint8_t> pixels;
  const auto keep_preview = [&](const Frame& frame) {
    EXPECT_EQ(frame.index, previews.size());
    previews.emplace_back(frame.rgb.begin(), frame.rgb.end());
  };
  pipeline.generate(small_request(), {.on_frame =
                                          [&](const Frame& frame) {
                                            pixels.insert(pixels.end(), frame.rgb.begin(),
                                                          frame.rgb.end());
                                          },
                                      .on_preview = keep_preview});
  EXPECT_EQ(pixels, pixels_of(pipeline, small_request()));
  ASSERT_EQ(previews.size(), 2);
  for (std::size_t i = 0; i < previews[1].size(); ++i)
    ASSERT_NEAR(previews[1][i], pixels[i], 1) << i;
}

TEST_P(Generation, TheMemoryEstimateIsNearTheMeasuredPeak) {
  Pipeline pipeline = pipeline_on(1);
  Request request = small_request();
  request.width = request.height = 192;
  const auto peak = static_cast<double>(pipeline.generate(request, {}).peak_memory_bytes[0]);
  EXPECT_NEAR(Model(SPARSP_DEMO_MODEL).estimate_memory(request, 1, size_of(type())) / peak, 1, 0.2);
}

SPARSP_ON_EVERY_BACKEND(Generation);

}  // namespace
}  // namespace sparsp::testing
