#include "sparsp/recording.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <numeric>

#include "platform/mapped_file.hpp"
#include "sparsp/errors.hpp"
#include "tests/support/files.hpp"
#include "tests/support/masks.hpp"

namespace sparsp::testing {
namespace {

class Recording : public ::testing::Test {
 protected:
  static RunLayout layout() {
    RunLayout run{{"one", "twö"}, equal_ranks(2), 1000, 2, 40, {3, 64, 1}, {2, 5, 7}};
    run.tokens.resize(70);
    std::iota(run.tokens.rbegin(), run.tokens.rend(), 0);
    run.home = make_plan(BlockMask::dense(70), run.shape, run.topology, Strategy::ring).home;
    return run;
  }

  void write_both() const {
    RecordingWriter writer(path_);
    writer.write({layout(), {first_}, {{0, 1, plan_}, {1, 0, plan_}}, {{1, 0, 77}}});
    writer.write({{}, {second_}});
    writer.finish();
  }

  [[nodiscard]] std::string contents() const { return std::string(MappedFile(path_).contents()); }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "run.rec";
  std::shared_ptr<LayerPlan> plan_ = std::make_shared<LayerPlan>(LayerPlan{
      std::make_shared<BlockMask>(random_mask(3, 70, 0.3, 1)),
      make_plan(BlockMask::dense(70), layout().shape, equal_ranks(2), Strategy::ulysses)});
  Span first_{0.5, 0.75, 0, 1, -1, 999, 1, 39, Lane::second_compute, Activity::attention};
  Span second_{1, 2, 5'000'000'000, 0, 1, 0, 0, 0, Lane::incoming, Activity::receive_tiles};
};

TEST_F(Recording, CanBeReadWhileItGrowsByteByByte) {
  write_both();
  const std::string whole = contents();
  std::ofstream file(path_, std::ios::binary);
  file << whole.substr(0, 12) << std::flush;
  RecordingReader reader(path_);
  Telemetry all;
  for (const char byte : whole.substr(12)) {
    EXPECT_FALSE(reader.is_complete());
    file << byte << std::flush;
    const Telemetry events = reader.read();
    if (events.layout) all.layout = events.layout;
    std::ranges::copy(events.spans, std::back_inserter(all.spans));
  }
  EXPECT_TRUE(reader.is_complete());
  EXPECT_THAT(all.layout.value_or(RunLayout()).devices, ::testing::ElementsAre("one", "twö"));
  EXPECT_EQ(all.layout.value_or(RunLayout()).tokens, layout().tokens);
  EXPECT_EQ(reader.plan_at(0, 0), nullptr);
  EXPECT_EQ(*reader.plan_at(1, 0)->mask, *plan_->mask);
  EXPECT_EQ(reader.plan_at(0, 1)->plan.site, plan_->plan.site);
  EXPECT_THAT(all.spans, ::testing::ElementsAre(first_, second_));
}

TEST_F(Recording, RefusesDamageAndLaterVersions) {
  write_both();
  const std::string whole = contents();
  for (const auto& [place, words] : {std::pair(std::size_t{0}, "not a SparSP recording"),
                                     {8, "version"},
                                     {whole.size() - 30, "damaged"}}) {
    std::string changed = whole;
    ++changed[place];
    std::ofstream(path_, std::ios::binary) << changed;
    EXPECT_THAT([&] { std::ignore = RecordingReader(path_).read(); },
                ::testing::ThrowsMessage<InvalidArgument>(::testing::HasSubstr(words)));
  }
}

TEST_F(Recording, LeavesAnOlderFileUntilThereIsSomethingToWrite) {
  std::ofstream(path_) << "older";
  std::ignore = RecordingWriter(path_);
  EXPECT_EQ(contents(), "older");
}

}  // namespace
}  // namespace sparsp::testing
