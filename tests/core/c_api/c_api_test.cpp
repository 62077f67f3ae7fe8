#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "sparsp/sparsp.h"

namespace sparsp::testing {
namespace {

void expect_invalid(sparsp_status status, const char* words) {
  EXPECT_EQ(status, SPARSP_INVALID);
  EXPECT_THAT(sparsp_last_error(), ::testing::HasSubstr(words));
}

/// The list that the C API takes.
struct OptionList : std::vector<const char*> {
  OptionList(std::initializer_list<const char*> options) : vector(options) { push_back(nullptr); }
  operator const char* const*() const { return data(); }
};

class CPipeline : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(sparsp_pipeline_open(SPARSP_DEMO_MODEL, OptionList{"device=cpu"}, &pipeline),
              SPARSP_OK);
  }
  void TearDown() override { sparsp_pipeline_close(pipeline); }

  sparsp_pipeline* pipeline = nullptr;
  OptionList tiny{"prompt=a=b", "width=32", "height=16", "frames=5", "steps=2", "fps=7"};
};

TEST_F(CPipeline, HandsOverFramesSpansAndAReport) {
  struct Seen {
    std::vector<int> frames;
    int spans = 0;
  } seen;
  sparsp_callbacks callbacks{sizeof callbacks, &seen};
  callbacks.on_frame = [](void* user, const sparsp_frame* frame) {
    EXPECT_EQ(std::tuple(frame->image.width, frame->image.height, frame->count, frame->fps),
              std::tuple(32, 16, 5, 7));
    static_cast<Seen*>(user)->frames.push_back(frame->index);
    return 0;
  };
  callbacks.on_span = [](void* user, const sparsp_span* span) {
    static_cast<Seen*>(user)->spans += std::string(span->activity) == "attention" ? 1 : 0;
    return 0;
  };
  ASSERT_EQ(sparsp_generate(pipeline, tiny, nullptr, &callbacks), SPARSP_OK) << sparsp_last_error();
  EXPECT_THAT(seen.frames, ::testing::ElementsAre(0, 1, 2, 3, 4));
  EXPECT_GT(seen.spans, 0);
  EXPECT_THAT(sparsp_report(pipeline), ::testing::HasSubstr(R"("bytes_moved":0)"));
}

TEST_F(CPipeline, LetsNoExceptionOutAndStaysUsable) {
  sparsp_callbacks callbacks{sizeof callbacks};
  callbacks.on_progress = [](void*, sparsp_stage stage, int, int) {
    return stage == SPARSP_STAGE_DENOISE ? 1 : 0;
  };
  EXPECT_EQ(sparsp_generate(pipeline, tiny, nullptr, &callbacks), SPARSP_CANCELLED);
  callbacks.on_progress = [](void*, sparsp_stage, int, int) -> int { throw 1; };
  EXPECT_EQ(sparsp_generate(pipeline, tiny, nullptr, &callbacks), SPARSP_FAILED);
  EXPECT_STREQ(sparsp_report(pipeline), "");
  callbacks.size =
      offsetof(sparsp_callbacks, on_progress);  // as from a program built before that field
  EXPECT_EQ(sparsp_generate(pipeline, tiny, nullptr, &callbacks), SPARSP_OK);
}

TEST_F(CPipeline, WarningsReachTheCallbackAndTheReport) {
  std::string seen;
  sparsp_callbacks callbacks{sizeof callbacks, &seen};
  callbacks.on_warning = [](void* user, const char* warning) {
    *static_cast<std::string*>(user) += warning;
    return 0;
  };
  const OptionList odd{"prompt=a ring", "width=30", "height=16", "frames=1", "steps=1"};
  ASSERT_EQ(sparsp_generate(pipeline, odd, nullptr, &callbacks), SPARSP_OK);
  EXPECT_EQ(seen, "the width must be a multiple of 16; rounded 30 to 32");
  EXPECT_THAT(sparsp_report(pipeline), ::testing::HasSubstr(seen));
}

TEST_F(CPipeline, NamesWhatIsWrong) {
  expect_invalid(sparsp_generate(pipeline, OptionList{"colour=red"}, nullptr, nullptr),
                 "no option \"colour\"");
  expect_invalid(sparsp_generate(pipeline, OptionList{"width=wide"}, nullptr, nullptr),
                 "width is \"wide\"");
  expect_invalid(sparsp_generate(pipeline, OptionList{"prompt"}, nullptr, nullptr), "name=value");
  expect_invalid(sparsp_generate(nullptr, tiny, nullptr, nullptr),
                 "the pipeline is a null pointer");
  expect_invalid(sparsp_decode(pipeline, "nowhere", nullptr), "nowhere");
  const sparsp_callbacks unsized{};
  expect_invalid(sparsp_generate(pipeline, tiny, nullptr, &unsized), "size");
  sparsp_pipeline* other = pipeline;
  expect_invalid(sparsp_pipeline_open(SPARSP_DEMO_MODEL, OptionList{"max-vram=lots"}, &other),
                 "lots");
  EXPECT_EQ(other, nullptr);
}

TEST_F(CPipeline, DescribesPredictsAndPreviews) {
  EXPECT_THAT(sparsp_model_info(pipeline), ::testing::HasSubstr(R"("start_image":"none")"));
  ASSERT_EQ(sparsp_predict(pipeline, tiny, nullptr), SPARSP_OK) << sparsp_last_error();
  EXPECT_THAT(sparsp_report(pipeline), ::testing::HasSubstr(R"("prompt":"a=b")"));
  std::vector<int> steps;
  sparsp_callbacks callbacks{sizeof callbacks, &steps};
  callbacks.on_preview = [](void* user, const sparsp_frame* frame) {
    static_cast<std::vector<int>*>(user)->push_back(frame->index);
    return 0;
  };
  ASSERT_EQ(sparsp_generate_from(pipeline, tiny, nullptr, &callbacks), SPARSP_OK);
  EXPECT_THAT(steps, ::testing::ElementsAre(0, 1));
  const sparsp_image empty{};
  const sparsp_inputs inputs{sizeof inputs, nullptr, &empty};
  expect_invalid(sparsp_generate_from(pipeline, tiny, &inputs, nullptr), "0x0");
}

// With equal scores, a row is the mean of the values that it keeps.
TEST(CAttention, TakesShortBlocksChangingMasksAndARankWithoutTokens) {
  constexpr int kSide = 64;
  const std::array<std::int32_t, 2> lengths{kSide, 16};
  const std::array<std::int32_t, 2> home{2, 0};
  const OptionList options{"device=cpu", "ranks=3", "precision=fp32", "head-size=64",
                           "block-size=64"};
  sparsp_attention* attention = nullptr;
  expect_invalid(sparsp_attention_open(2, lengths.data(), lengths.data(), options, &attention),
                 "home is rank 64");
  ASSERT_EQ(sparsp_attention_open(2, lengths.data(), home.data(), options, &attention), SPARSP_OK)
      << sparsp_last_error();
  const std::vector<float> zeros(std::size_t{kSide} * kSide);
  const std::vector<float> ones(zeros.size(), 1);
  std::array<std::vector<float>, 2> outputs{ones, ones};
  const std::array<sparsp_tensors, 3> tensors{
      {{zeros.data(), zeros.data(), ones.data(), outputs[1].data()},
       {},
       {zeros.data(), zeros.data(), zeros.data(), outputs[0].data()}}};
  using Case = std::pair<std::array<std::uint8_t, 4>, std::array<float, 2>>;
  for (const auto& [kept, expected] :
       {Case{{1, 1, 0, 1}, {0.2F, 1}}, Case{{0, 1, 0, 0}, {1, 0}}, Case{{1, 1, 0, 1}, {0.2F, 1}}}) {
    sparsp_mask* mask = nullptr;
    ASSERT_EQ(sparsp_mask_open(1, 2, kept.data(), &mask), SPARSP_OK);
    expect_invalid(sparsp_attention_run(attention, mask, tensors.data(), 2),
                   "for 2 ranks, not for 3");
    ASSERT_EQ(sparsp_attention_run(attention, mask, tensors.data(), 3), SPARSP_OK)
        << sparsp_last_error();
    sparsp_mask_close(mask);
    EXPECT_NEAR(outputs[0].back(), expected[0], 1e-5);
    EXPECT_NEAR(outputs[1].front(), expected[1], 1e-5);
  }
  expect_invalid(sparsp_attention_run(attention, nullptr, tensors.data(), 3), "needs a mask");
  sparsp_attention_close(attention);
}

// A block's keys are alike, so its summary is exact. The first has a third of another's weight.
TEST(CApi, AttentionMakesItsOwnMask) {
  constexpr std::size_t kTile = std::size_t{64} * 64;
  const std::array<std::int32_t, 4> lengths{64, 64, 64, 64};
  const std::array<std::int32_t, 4> home{};
  const std::vector<float> zeros(4 * kTile);
  std::vector<float> values = zeros;
  std::fill_n(values.begin(), kTile, 1);
  std::vector<float> keys = zeros;
  std::fill_n(keys.begin(), kTile, -std::log(3.0F) / 8);
  const std::vector<float> queries(zeros.size(), 1);
  const auto open = [&](const char* sparsity, sparsp_attention** attention) {
    const OptionList options{"device=cpu", "precision=fp32", "head-size=64", "block-size=64",
                             sparsity};
    return sparsp_attention_open(4, lengths.data(), home.data(), options, attention);
  };
  const auto last_output = [&](const char* sparsity) {
    sparsp_attention* attention = nullptr;
    EXPECT_EQ(open(sparsity, &attention), SPARSP_OK) << sparsp_last_error();
    std::vector<float> output = zeros;
    const sparsp_tensors tensors{queries.data(), keys.data(), values.data(), output.data()};
    EXPECT_EQ(sparsp_attention_run(attention, nullptr, &tensors, 1), SPARSP_OK);
    sparsp_attention_close(attention);
    return output.back();
  };
  EXPECT_NEAR(last_output("sparsity=auto:keep=0.25"), 0.1, 1e-5);
  EXPECT_EQ(last_output("sparsity=top-k:keep=0.25"), 0);
  sparsp_attention* attention = nullptr;
  expect_invalid(open("sparsity=radial", &attention), "needs a video's shape");
}

}  // namespace
}  // namespace sparsp::testing
