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

SPARSP_ON_EVERY_BACKEND(Generation);

}  // namespace
}  // namespace sparsp::testing
