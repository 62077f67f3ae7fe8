#include "sparsp/pipeline.hpp"

#include <malloc.h>

#include <atomic>
#include <thread>

#include "sparsp/errors.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

class Generation : public OnEveryBackend {
 protected:
  static Pipeline pipeline_on(int ranks, std::optional<std::uint64_t> cap = {}) {
    return {Model(SPARSP_DEMO_MODEL),
            {.device = GetParam().device,
             .ranks = ranks,
             .precision = type() == DType::f32 ? Precision::fp32 : Precision::bf16,
             .max_memory_bytes = cap}};
  }

  /// Leaves that share of what SparSP's own buffers would like while denoising.
  static std::uint64_t cap_at(double share, const CardMemory& roomy) {
    const auto libraries = static_cast<double>(roomy.library_bytes);
    return static_cast<std::uint64_t>(
        std::lerp(libraries, static_cast<double>(roomy.denoise_bytes), share) *
        (libraries > 0 ? 1.02 : 1));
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
      pipeline.generate(small_request(), {.on_frame = [](const Frame&) {},
                                          .should_cancel = [&] { return left-- <= 0; }});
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
  const Report report = pipeline.generate(small_request(), {.on_frame = [](const Frame&) {}});
  const auto estimate = static_cast<double>(
      Model(SPARSP_DEMO_MODEL)
          .estimate_memory(small_request(), 1,
                           type() == DType::f32 ? Precision::fp32 : Precision::bf16));
  EXPECT_NEAR(estimate / static_cast<double>(report.peak_memory_bytes[0]), 1, 0.15);
}

TEST_P(Generation, PreviewsFitWithinACapThatMakesWeightsStream) {
  int previews = 0;
  MemoryPlan plan;
  const Callbacks callbacks{.on_frame = [](const Frame&) {},
                            .on_preview = [&](const Frame&) { ++previews; },
                            .on_plan = [&](const MemoryPlan& chosen) { plan = chosen; }};
  const CardMemory roomy = pipeline_on(1).predict(small_request(), callbacks).memory.cards[0];
  const Report report = pipeline_on(1, cap_at(0.75, roomy)).generate(small_request(), callbacks);
  EXPECT_EQ(previews, 2);
  EXPECT_GT(plan.streamed_bytes, 0);
  EXPECT_LE(report.peak_memory_bytes[0] + roomy.library_bytes, plan.cards[0].peak_bytes());
}

struct Holdings {
  static std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  std::ptrdiff_t threads = entries_in("/proc/self/task");
  std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
  /// 0 under AddressSanitizer, which looks for leaks itself.
  std::size_t heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
};

TEST_P(Generation, TwoHundredJobsLeakNothing) {
  constexpr int kJobsOfAPipeline = 20;
  const TemporaryFolder folder;
  Request request{.prompt = "a ring",
                  .width = 16,
                  .height = 16,
                  .frames = 1,
                  .steps = 2,
                  .guidance = 1,
                  .checkpoint_file = folder.path() / "run"};
  const std::uint64_t cap = cap_at(0.9, pipeline_on(1).predict(request, {}).memory.cards[0]);
  int cancelled = 0;
  const auto run_jobs = [&](int count) {
    for (int first = 0; first < count; first += kJobsOfAPipeline) {
      const bool streams = first / kJobsOfAPipeline % 2 == 0;
      Pipeline pipeline = streams ? pipeline_on(1, cap) : pipeline_on(2);
      for (int job = 0; job < kJobsOfAPipeline; ++job) {
        std::atomic<int> checks_left = job % 3 == 0 ? pick(0, 25) : INT32_MAX;
        try {
          pipeline.generate(request, {.on_frame = [](const Frame&) {},
                                      .should_cancel = [&] { return checks_left-- <= 0; },
                                      .on_telemetry = [](const Telemetry&) {}});
          std::filesystem::remove(request.checkpoint_file);
        } catch (const Cancelled&) {
          ++cancelled;
        }
      }
    }
    std::this_thread::sleep_for(
        std::chrono::milliseconds(100));  // OpenMP's threads end on their own
    return Holdings();
  };
  const Holdings before = run_jobs(2 * kJobsOfAPipeline);
  const std::size_t free_before = device().free_bytes();
  const Holdings after = run_jobs(160);
  EXPECT_GT(cancelled, 40);
  EXPECT_EQ(after.threads, before.threads);
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_LE(after.heap_bytes, before.heap_bytes + 100'000);
  // Tests that run beside this one take some of a card too, so only a large leak can show there.
  EXPECT_TRUE(device().is_cpu() || free_before <= device().free_bytes() + (std::size_t{1} << 30U));
}

SPARSP_ON_EVERY_BACKEND(Generation);

}  // namespace
}  // namespace sparsp::testing
