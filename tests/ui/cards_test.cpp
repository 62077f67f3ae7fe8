#include <QSpinBox>

#include "tests/ui/studio_window.hpp"
#include "ui/views/drawing.hpp"

namespace sparsp::ui {
namespace {

TEST_F(Studio, TheVerdictShowsAGuidanceSplitAsOne) {
  type("ranks", "2");
  type("guidance", "3");
  const Job job = make_video("2");
  press("Ctrl+3");
  EXPECT_TRUE(
      comes_to_say("footnote", "the prompt runs on rank 0, and the negative prompt on rank 1"));
  EXPECT_THAT(text("verdict"), ::testing::MatchesRegex(".*≈[0-9.]+×.*bottleneck.*would help."));
  EXPECT_EQ(find<QComboBox>("clips").currentText(), job.title());
  EXPECT_THAT(scene().summary().bytes_of_baselines(), ElementsAre(0, 0));
  const QImage overview = screenshot("split");
  for (const QRgb colour : {kComputing, kDecoding}) EXPECT_TRUE(shows(overview, colour));
  press("Ctrl+5");
  screenshot("split-attention");
}

TEST_F(Studio, TheVerdictWithoutGuidanceCountsWhatTheRunMoved) {
  type("ranks", "2");
  type("guidance", "1");
  const Job job = make_video("4");
  press("Ctrl+3");
  EXPECT_TRUE(comes_to_say("verdict", "this clip"));
  EXPECT_THAT(text("footnote"), Not(HasSubstr("split")));
  const RunSummary& run = scene().summary();
  EXPECT_GT(job.bytes_moved, 0);
  EXPECT_EQ(run.bytes_moved(), job.bytes_moved);
  double by_rates = 0;
  for (const RateHistory& history : run.received)
    by_rates += history.rate(0, 2 * run.seconds) * 2 * run.seconds;
  EXPECT_NEAR(by_rates / static_cast<double>(job.bytes_moved), 1, 1e-6);
  EXPECT_FALSE(run.steps.back().errors.empty());
  EXPECT_TRUE(shows(screenshot("traffic"), kTraffic));

  press("Ctrl+5");
  QTest::qWait(100);
  QTest::keyClick(&find<QSpinBox>("head"), Qt::Key_Up);
  EXPECT_TRUE(shows(screenshot("attention"), kTraffic));
  EXPECT_EQ(window_->pages().heatmap.image().width(), run.blocks());
  QTest::keyClick(&find<QSpinBox>("block"), Qt::Key_Up);
  draw();
  EXPECT_EQ(scene().facts.block, 0);
  const QSize size = window_->viewport()->size();
  QTest::mouseMove(window_->viewport(), {size.width() / 5, size.height() / 2});
  screenshot("pointing");
  EXPECT_GT(scene().facts.block, 0);
  press("Ctrl+7");
  EXPECT_TRUE(eventually([&] { return window_->pages().what_if.rows().size() >= 5; }));
}

TEST_F(Studio, TheVerdictBlamesASlowLinkBetweenTwoCards) {
  const QString recording = home_.filePath("slow.rec");
  output_of("env", {"SPARSP_PRETEND=1:0.02,1:0.02",
                    beside_us("sparsp"),
                    "generate",
                    "--device",
                    "cpu",
                    "--prompt",
                    "a ring",
                    "--width",
                    "96",
                    "--height",
                    "96",
                    "--frames",
                    "9",
                    "--steps",
                    "2",
                    "--guidance",
                    "1",
                    "--ranks",
                    "2",
                    "--record",
                    recording,
                    "-o",
                    home_.filePath("v.y4m")});
  window_->open_path(recording);
  EXPECT_TRUE(comes_to_say("verdict", "waiting for the links, and a faster slot would help"));
  EXPECT_THAT(text("verdict"), HasSubstr("is made ≈0."));
  screenshot("slow");
}

TEST_F(Studio, ShowsNoDataForAStepThatTheCacheSkipped) {
  type("step-cache", "1");
  make_video("4");
  press("Ctrl+6");
  EXPECT_TRUE(shows(screenshot("computed"), kComputing));
  QTest::keyClick(&find<QSpinBox>("step"), Qt::Key_Down);
  ASSERT_EQ(scene().step, 2);
  EXPECT_FALSE(shows(screenshot("skipped"), kComputing));
}

TEST_F(Studio, FollowsARecordingThatAnotherProcessIsWriting) {
  const QString recording = home_.filePath("server.rec");
  QProcess server;
  server.start(beside_us("sparsp"), {"generate", "--prompt", "a ring", "--width", "96", "--height",
                                     "96", "--frames", "9", "--steps", "1000", "--ranks", "3",
                                     "--record", recording, "-o", home_.filePath("v.y4m")});
  ASSERT_TRUE(eventually([&] { return QFileInfo(recording).size() > 0; }));
  window_->open_path(recording);
  for (int more = 0; more < 2; ++more) {
    const int step = scene().step;
    EXPECT_TRUE(eventually([&] { return scene().step > step; }));
  }
  server.kill();
  server.waitForFinished();

  window_->open_path(SPARSP_DEMO_MODEL "/sparsp.json");
  EXPECT_THAT(text("banner"), HasSubstr("sparsp.json"));
}

}  // namespace
}  // namespace sparsp::ui
