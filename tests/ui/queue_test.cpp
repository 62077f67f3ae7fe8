#include "sparsp/cards.hpp"
#include "sparsp/saved_run.hpp"
#include "tests/ui/studio_window.hpp"

namespace sparsp::ui {
namespace {

int steps_saved(const Job& job) {
  if (!QFile::exists(job.checkpoint_file())) return 0;
  return read_saved_run(path_of(job.checkpoint_file())).value_or(SavedRun()).steps_done;
}

TEST_F(Studio, AKilledRunResumesToTheVideoOfItsCopiedCommand) {
  type("prompt", "--a 'red' $(ball) \"moving\" `left`; \\ %1 <b>");
  make_it_small("24");
  generate();
  const Job queued = jobs().at(0);
  window_->shell().queue.change(
      queued.folder, [](Job& job) { find_option("checkpoint-every")->set(job.settings, "0"); });
  window_->close();
  window_.reset();
  QProcess studio;
  studio.start(beside_us("sparsp-studio"), {});
  ASSERT_TRUE(eventually([&] { return steps_saved(queued) >= 2; }));
  studio.kill();
  studio.waitForFinished();
  const int saved = steps_saved(queued);
  ASSERT_LT(saved, 24);

  start(vulkan_);
  ASSERT_EQ(jobs().at(0).state, JobState::failed);
  press("Ctrl+R");
  const Job job = finish();
  await_clip();
  EXPECT_FALSE(QFile::exists(job.checkpoint_file()));
  EXPECT_EQ(scene().summary().first_step(), saved);
  for (const char* page : {"Ctrl+4", "Ctrl+5", "Ctrl+6"}) {
    press(page);
    draw();
  }
  press("Ctrl+Shift+C");
  output_of("sh", {"-c", "\"$0\"/" + QApplication::clipboard()->text(), beside_us("")},
            home_.path());
  const auto frames = [](const QString& file) {
    return output_of("ffmpeg", {"-v", "error", "-i", file, "-f", "md5", "-"});
  };
  EXPECT_EQ(frames(job.video_file()), frames(home_.filePath("video.mp4")));
}

TEST_F(Studio, TheQueueIsReorderedCancelledAndEmptied) {
  make_it_small("1000");
  type("seed", "1-3");
  generate();
  ASSERT_TRUE(eventually([&] { return !scene().preview.isNull(); }));
  draw();
  const bool can_share =
      VulkanDevice(vulkan_, window_->viewport()).can_share && find_cards().usable.size() == 1;
  EXPECT_TRUE(comes_to_say("message", can_share ? "stay on" : "uploaded to"));

  find<QListWidget>("queue").setFocus();
  press("End");
  QTest::qWait(100);
  press("Alt+Up");
  press("Ctrl+.");
  ASSERT_TRUE(eventually([&] { return jobs()[2].state == JobState::running; }));
  EXPECT_EQ(jobs()[0].state, JobState::cancelled);
  EXPECT_EQ(jobs()[1].state, JobState::waiting);

  const QString running = jobs()[2].folder;
  QTest::qWait(100);
  press("Home");
  QTest::qWait(100);
  press("Del");
  ASSERT_TRUE(eventually([&] { return jobs().size() == 2; }));
  EXPECT_FALSE(QFile::exists(running));
  EXPECT_TRUE(QFile::exists(home_.filePath("Trash/files/" + QDir(running).dirName())));
}

TEST_F(Studio, TheQueueAndThePromptSurviveAnErrorAndARestart) {
  make_it_small("4");
  type("max-vram", "0.01");
  generate();
  ASSERT_EQ(finish().state, JobState::failed);
  EXPECT_THAT(text("banner"), HasSubstr("is allowed"));
  EXPECT_THAT(command_line(jobs()[0].settings).toStdString(), HasSubstr(" --max-vram 0.01 "));

  type("max-vram", "");
  type("seed", "1,2");
  generate();
  type("prompt", "not yet queued");
  ASSERT_TRUE(eventually([&] { return jobs().at(1).state == JobState::running; }));
  start(vulkan_);
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), "not yet queued");
  finish();
  EXPECT_THAT((std::array{jobs()[0].state, jobs()[1].state, jobs()[2].state}),
              ElementsAre(JobState::failed, JobState::done, JobState::done));
}

TEST_F(Studio, ARecordingThatCannotBeWrittenDoesNotCostTheVideo) {
  make_it_small("1");
  generate();
  QDir().mkpath(jobs().at(0).recording_file());
  EXPECT_EQ(probe(finish().video_file()), "h264,17\n");
  EXPECT_THAT(text("banner"), HasSubstr("run.rec"));
}

}  // namespace
}  // namespace sparsp::ui
