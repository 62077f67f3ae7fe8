#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "sparsp/video.h"
#include "sparsp/video.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CJobs : public ::testing::Test {
 protected:
  sparsp_status make(const char* more, const sparsp_job_callbacks* callbacks) {
    const std::string output = "output=" + (folder.path() / "{seed}-{index}.y4m").string();
    const std::array<const char*, 11> options{"model=" SPARSP_DEMO_MODEL,
                                              "prompt=a ring",
                                              "width=32",
                                              "height=16",
                                              "frames=5",
                                              "steps=2",
                                              "device=cpu",
                                              "seed=4,9",
                                              output.c_str(),
                                              more,
                                              nullptr};
    return sparsp_make_videos(options.data(), callbacks);
  }

  TemporaryFolder folder;
  std::vector<std::string> results;
  sparsp_job_callbacks keeping{sizeof keeping, &results, nullptr, [](void* user, const char* json) {
                                 static_cast<std::vector<std::string>*>(user)->emplace_back(json);
                                 return 0;
                               }};
};

TEST_F(CJobs, MakesABatchOnce) {
  ASSERT_EQ(make("sampler=lcm", nullptr), SPARSP_OK) << sparsp_last_error();
  EXPECT_EQ(inspect_video(folder.path() / "9-2.y4m").frames, 5);
  ASSERT_EQ(make("sampler=lcm", &keeping), SPARSP_OK);
  EXPECT_THAT(results, ElementsAre(HasSubstr("skipped"), HasSubstr("skipped")));
}

TEST_F(CJobs, TellsOfEachFailure) {
  EXPECT_EQ(make("image=gone.png", &keeping), SPARSP_INVALID);
  EXPECT_THAT(sparsp_last_error(), HasSubstr("gone.png"));
  EXPECT_THAT(results, ElementsAre(HasSubstr("failed"), HasSubstr("failed")));
}

TEST_F(CJobs, StopsWhileOneClipIsDecodedBesideTheNext) {
  keeping.on_progress = [](void*, int, sparsp_stage stage, int, int) {
    return stage == SPARSP_STAGE_DECODE ? 1 : 0;
  };
  EXPECT_EQ(make(nullptr, &keeping), SPARSP_CANCELLED);
  EXPECT_THAT(results, ElementsAre());
  EXPECT_FALSE(exists(folder.path() / "4-1.y4m"));
}

}  // namespace
}  // namespace sparsp::testing
