#include "sparsp/recording.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include "sparsp/errors.hpp"
#include "support/mapped_file.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

class Recording : public ::testing::Test {
 protected:
  void write_both() const {
    RecordingWriter writer(path_);
    writer.write({{"one", "twö"}, {first_}});
    writer.write({{}, {second_}});
    writer.finish();
  }

  [[nodiscard]] std::string contents() const { return std::string(MappedFile(path_).contents()); }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "run.rec";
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
    const Telemetry news = reader.read();
    std::ranges::copy(news.devices, std::back_inserter(all.devices));
    std::ranges::copy(news.spans, std::back_inserter(all.spans));
  }
  EXPECT_TRUE(reader.is_complete());
  EXPECT_THAT(all.devices, ::testing::ElementsAre("one", "twö"));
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
