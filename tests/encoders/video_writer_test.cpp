#include <sys/resource.h>
#include <sys/stat.h>

#include <future>
#include <map>
#include <set>

#include "sparsp/video.hpp"
#include "tests/support/files.hpp"

namespace sparsp::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::StartsWith;

struct ClipShape {
  int shade = 0;
  int frames = 2;
  bool overwrite = false;
  std::string comment = "a comment";
};

VideoWriter unfinished(const fs::path& path, const ClipShape& clip) {
  VideoWriter writer(
      path, {.width = 64, .height = 48, .comment = clip.comment, .overwrite = clip.overwrite});
  for (int frame = 0; frame < clip.frames; ++frame)
    writer.write(std::vector<std::uint8_t>(std::size_t{3} * 64 * 48, 20 * clip.shade + frame));
  return writer;
}

fs::path write_clip(const fs::path& path, const ClipShape& clip = {}) {
  return unfinished(path, clip).finish();
}

std::string bytes_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

class Writer : public ::testing::Test {
 protected:
  [[nodiscard]] fs::path at(const std::string& name) const { return folder.path() / name; }

  [[nodiscard]] std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> found;
    for (const fs::path& path : fs::directory_iterator(folder.path()))
      found[path.filename()] = bytes_of(path);
    return found;
  }

  TemporaryFolder folder;
};

class EveryFormat : public Writer, public ::testing::WithParamInterface<std::string> {
 protected:
  [[nodiscard]] fs::path file_of(const std::string& stem) const {
    return at(stem + (GetParam() == "png" ? "_0000." : ".") + GetParam());
  }

  const fs::path output = at("a." + GetParam());
};

TEST_P(EveryFormat, TheSameClipTwiceLeavesOneCopy) {
  write_clip(output);
  const auto first = files();
  EXPECT_EQ(write_clip(output), "");
  EXPECT_EQ(files(), first);
}

TEST_P(EveryFormat, ADifferentClipMovesToTheLowestFreeNameAndPassesOnItsMode) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write_clip(output);
  fs::permissions(file_of("a"), kPrivate);
  const std::string first = bytes_of(file_of("a"));
  EXPECT_EQ(write_clip(output, {.shade = 1}), file_of("a.1"));
  EXPECT_EQ(write_clip(output, {.shade = 2}), file_of("a.2"));
  EXPECT_EQ(bytes_of(file_of("a.1")), first);
  EXPECT_NE(bytes_of(file_of("a")), first);
  EXPECT_EQ(fs::status(file_of("a")).permissions(), kPrivate);

  const std::size_t count = files().size();
  EXPECT_EQ(write_clip(output, {.overwrite = true}), "");
  EXPECT_EQ(files().size(), count);
  EXPECT_EQ(bytes_of(file_of("a")), first);
  EXPECT_EQ(fs::status(file_of("a")).permissions(), kPrivate);
}

TEST_P(EveryFormat, WritersThatFinishAtOnceLoseNoClip) {
  constexpr int kWriters = 6;
  std::vector<std::future<fs::path>> writers;
  writers.reserve(kWriters);
  for (int shade = 0; shade < kWriters; ++shade)
    writers.push_back(std::async([&, shade] { return write_clip(output, {.shade = shade}); }));
  for (auto& writer : writers) writer.get();
  std::set<std::string> clips{bytes_of(file_of("a"))};
  for (int number = 1; number < kWriters; ++number)
    clips.insert(bytes_of(file_of("a." + std::to_string(number))));
  clips.erase("");
  EXPECT_EQ(clips.size(), kWriters);
}

TEST_P(EveryFormat, NothingHasANameBeforeTheEnd) {
  const VideoWriter writer = unfinished(output, {.frames = 9});
  EXPECT_THAT(files(), IsEmpty());
}

TEST_P(EveryFormat, ALinkIsFollowedEvenIfItLeadsNowhereYet) {
  fs::create_symlink("real." + GetParam(), file_of("a"));
  write_clip(output);
  const std::string first = bytes_of(at("real." + GetParam()));
  ASSERT_NE(first, "");
  write_clip(output, {.shade = 1});
  EXPECT_TRUE(fs::is_symlink(file_of("a")));
  EXPECT_EQ(bytes_of(at("real.1." + GetParam())), first);
}

TEST_P(EveryFormat, APipeIsSentWhatAFileWouldHold) {
  ASSERT_EQ(::mkfifo(file_of("a").c_str(), 0600), 0);
  auto received = std::async([&] { return bytes_of(file_of("a")); });
  EXPECT_EQ(write_clip(output), "");
  write_clip(at("b." + GetParam()));
  EXPECT_EQ(received.get(), bytes_of(file_of("b")));
}

TEST_P(EveryFormat, WithoutACommentNothingNamesOneOrUs) {
  write_clip(output, {.comment = ""});
  for (const char* word : {"omment", "COMMENT", "cmt", "SparSP", "sparsp"})
    EXPECT_EQ(bytes_of(file_of("a")).find(word), std::string::npos) << word;
}

TEST_P(EveryFormat, WhatOpensIsWrittenWhole) {
  for (const VideoSettings& settings : std::vector<VideoSettings>{{1, 1},
                                                                  {2, 2},
                                                                  {33, 17},
                                                                  {16386, 2},
                                                                  {2, 70000},
                                                                  {32, 32, 1},
                                                                  {32, 32, 50},
                                                                  {32, 32, 240},
                                                                  {32, 32, 5000},
                                                                  {2, 2, 16, "hevc"},
                                                                  {16, 16, 16, "hevc"},
                                                                  {1 << 30, 1 << 30}}) {
    SCOPED_TRACE(::testing::Message()
                 << settings.width << "x" << settings.height << " at " << settings.fps);
    std::optional<VideoWriter> writer;
    try {
      writer.emplace(output, settings);
    } catch (const InvalidArgument&) {
      EXPECT_FALSE(settings.width == 32 && settings.fps <= 50);
      continue;
    }
    const std::vector<std::uint8_t> rgb(std::size_t{3} * settings.width * settings.height);
    for (int frame = 0; frame < 3; ++frame) writer->write(rgb);
    writer->finish();
    const VideoFileInfo info = inspect_video(file_of("a"));
    EXPECT_EQ(info.settings.width, settings.width);
    EXPECT_EQ(info.frames, GetParam() == "png" ? 1 : 3);
  }
}

INSTANTIATE_TEST_SUITE_P(Writer, EveryFormat,
                         ::testing::Values("mp4", "mov", "mkv", "webm", "gif", "y4m", "png"));

TEST_F(Writer, AnEmptyFileIsNotWorthKeeping) {
  EXPECT_EQ(write_clip(folder.write("a.y4m", "")), "");
  EXPECT_THAT(bytes_of(at("a.y4m")), StartsWith("YUV4MPEG2"));
}

TEST_F(Writer, TheLongestNameStillHasRoomToMoveAside) {
  const fs::path path = folder.write(std::string(251, 'x') + ".y4m", "old");
  EXPECT_EQ(bytes_of(write_clip(path)), "old");
}

TEST_F(Writer, AnOpenDescriptorIsWrittenToAndKeepsItsFile) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(at("out").c_str(), "we"),
                                                   std::fclose);
  write_clip("/dev/fd/" + std::to_string(::fileno(file.get())));
  struct stat status{};
  ASSERT_EQ(::fstat(::fileno(file.get()), &status), 0);
  EXPECT_GT(status.st_size, 2 * 3 * 64 * 48);
  EXPECT_THAT(bytes_of(at("out")), StartsWith("YUV4MPEG2"));
}

TEST_F(Writer, AShorterSequenceMovesAllOfALongerOneAndNoOtherPicture) {
  write_clip(at("a.png"), {.frames = 4});
  fs::remove(at("a_0002.png"));
  folder.write("a_0004.png", "a photograph");
  EXPECT_THAT(video_files(at("a.png"), 1),
              ElementsAre(at("a_0000.png"), at("a_0001.png"), at("a_0003.png")));
  write_clip(at("a.png"), {.frames = 1});
  EXPECT_THAT(files(), ElementsAre(Key("a.1_0000.png"), Key("a.1_0001.png"), Key("a.1_0003.png"),
                                   Key("a_0000.png"), Key("a_0004.png")));
}

TEST_F(Writer, OverwritingDeletesOnlyFramesKnownToBeOfTheReplacedClip) {
  write_clip(at("%d.png"), {.frames = 3});
  folder.write("3.png", "a photograph");
  write_clip(at("%d.png"), {.frames = 2, .overwrite = true, .comment = ""});
  EXPECT_THAT(files(), ElementsAre(Key("0.png"), Key("1.png"), Key("3.png")));
  EXPECT_EQ(write_clip(at("%d.png"), {.frames = 1, .overwrite = true}), at("1.1.png"));
  EXPECT_THAT(files(), ElementsAre(Key("0.png"), Key("1.1.png"), Key("3.png")));
}

TEST_F(Writer, ASequenceMayHaveMoreFramesThanThereAreDescriptors) {
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit low{32, limit.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &low), 0);
  EXPECT_NO_THROW(write_clip(at("a.png"), {.frames = 40}));
  ::setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_EQ(files().size(), 40);
}

TEST_F(Writer, AFolderInTheWayOfALaterFrameIsRefusedAtOnce) {
  fs::create_directory(at("a_0003.png"));
  EXPECT_THAT([&] { unfinished(at("a.png"), {}); }, is_refused_with("a_0003.png: it is a folder"));
}

}  // namespace
}  // namespace sparsp::testing
