#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <QAbstractButton>
#include <QAction>
#include <QApplication>
#include <QClipboard>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QMessageBox>
#include <QPlainTextEdit>
#include <QProcess>
#include <QProgressBar>
#include <QPushButton>
#include <QScopeGuard>
#include <QScreen>
#include <QSpinBox>
#include <QTabBar>
#include <QTemporaryDir>
#include <QTest>
#include <QVulkanInstance>

#include "sparsp/cards.hpp"
#include "sparsp/saved_run.hpp"
#include "tests/ui/validated_vulkan.hpp"
#include "ui/jobs/clip.hpp"
#include "ui/viewport/viewport.hpp"
#include "ui/widgets/gallery.hpp"
#include "ui/widgets/main_window.hpp"

// These drive the real window. With SPARSP_SCREENSHOTS=FOLDER, they make a video of the usual size
// and leave pictures of each page there.

namespace sparsp::ui {
namespace {

using ::testing::HasSubstr;

bool eventually(const std::function<bool()>& holds) { return QTest::qWaitFor(holds, 60'000); }

std::string output_of(const QString& program, const QStringList& arguments,
                      const QString& folder = {}) {
  QProcess process;
  process.setWorkingDirectory(folder);
  process.start(program, arguments);
  EXPECT_TRUE(process.waitForFinished(60'000));
  EXPECT_EQ(process.exitCode(), 0) << process.readAllStandardError().toStdString();
  return process.readAllStandardOutput().toStdString();
}

class Studio : public WithValidatedVulkan {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(WithValidatedVulkan::SetUp());
    start(vulkan_);
  }

  void TearDown() override {
    window_.reset();
    WithValidatedVulkan::TearDown();
  }

  void start(QVulkanInstance& vulkan) {
    if (window_) window_->close();
    window_.reset();
    window_ = std::make_unique<MainWindow>(StudioPlaces{SPARSP_DEMO_MODEL, data_.path()}, vulkan);
    window_->show();
    ASSERT_TRUE(QTest::qWaitForWindowExposed(window_.get()));
    ASSERT_TRUE(eventually([&] { return !find<QLabel>("about").text().isEmpty(); }));
  }

  template <typename Widget>
  Widget& find(const char* name) const {
    auto* widget = window_->findChild<Widget*>(name);
    if (widget == nullptr) throw std::runtime_error(std::string("the window has no ") + name);
    return *widget;
  }

  void click(const char* name) const {
    QTest::mouseClick(&find<QAbstractButton>(name), Qt::LeftButton);
  }

  void type(const char* name, const QString& text) const {
    auto& field = find<QWidget>(name);
    QTest::keyClick(&field, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClicks(&field, text);
    if (field.inherits("QAbstractSpinBox")) QTest::keyClick(&field, Qt::Key_Return);
  }

  void make_it_small(const char* steps = "4") const {
    click("advanced");
    for (const auto& [name, value] :
         {std::pair("width", "160"), {"height", "128"}, {"frames", "17"}, {"steps", steps}})
      type(name, value);
    click("advanced");
  }

  void draw() const {
    Viewport& viewport = *window_->viewport();
    for (int frame = 0; frame < 3; ++frame) {
      const int drawn = viewport.frames_drawn();
      viewport.wake();
      ASSERT_TRUE(eventually([&] { return viewport.frames_drawn() > drawn; }));
    }
  }

  void turn_to(Page page) const {
    auto& tabs = find<QTabBar>("pages");
    QTest::mouseClick(&tabs, Qt::LeftButton, {}, tabs.tabRect(static_cast<int>(page)).center());
    draw();
  }

  /// QWidget::grab() would leave the viewport blank.
  [[nodiscard]] QImage screenshot(const QString& name) const {
    draw();
    const QImage image = window_->screen()->grabWindow(window_->winId()).toImage();
    if (!screenshots_.isEmpty())
      image.save(QString("%1/%2-%3.png").arg(screenshots_, name).arg(window_->width()));
    return image.copy(
        QRect(window_->viewport()->mapToGlobal(QPoint()) - window_->mapToGlobal(QPoint()),
              window_->viewport()->size()));
  }

  /// Whether at least 100 pixels are about this colour.
  [[nodiscard]] static bool shows(const QImage& image, const QColor& colour, int slack = 8) {
    int count = 0;
    for (int i = 0; i < image.width() * image.height(); ++i) {
      const QColor pixel = image.pixelColor(i % image.width(), i / image.width());
      count += std::abs(pixel.red() - colour.red()) + std::abs(pixel.green() - colour.green()) +
                           std::abs(pixel.blue() - colour.blue()) <=
                       slack
                   ? 1
                   : 0;
    }
    return count >= 100;
  }

  [[nodiscard]] JobState state_of(int index) const {
    return window_->library().jobs().at(index).state;
  }

  /// Queues a small video, runs `before` on it, and waits for its end.
  Job make_video(const std::function<void(const Job&)>& before = [](const Job&) {}) const {
    make_it_small("1");
    find<QAction>("queue").trigger();
    before(window_->library().jobs().at(0));
    EXPECT_TRUE(eventually([&] { return state_of(0) > JobState::running; }));
    return window_->library().jobs().at(0);
  }

  void expect_every_page_filled() const {
    turn_to(Page::video);
    EXPECT_TRUE(shows(screenshot("video"), {45, 95, 235}, 60));
    turn_to(Page::traffic);
    EXPECT_TRUE(shows(screenshot("traffic"), 0x56B4E9));
    turn_to(Page::blocks);
    const QSize size = window_->viewport()->size();
    EXPECT_TRUE(shows(screenshot("blocks"), 0xE69F00));
    EXPECT_EQ(window_->pages().heatmap.image().width(), window_->scene().summary().blocks());
    QTest::mouseMove(window_->viewport(), {size.width() / 4, size.height() * 11 / 20});
    std::ignore = screenshot("pointing");
    EXPECT_GE(window_->scene().facts.block, 0);
    QTest::mouseMove(window_->viewport(), {1, 1});
    turn_to(Page::timeline);
    EXPECT_TRUE(shows(screenshot("timeline"), 0x009E73));
    turn_to(Page::what_if);
    ASSERT_TRUE(eventually([&] { return window_->pages().what_if.rows().size() == 5; }));
    EXPECT_TRUE(shows(screenshot("what-if"), 0x56B4E9));
  }

  QString screenshots_ = qEnvironmentVariable("SPARSP_SCREENSHOTS");
  QTemporaryDir data_;
  std::unique_ptr<MainWindow> window_;
};

TEST_F(Studio, MakesAVideoShowsItsTrafficCancelsAnotherAndExports) {
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), "a red circle moving left");
  std::ignore = screenshot("start");
  type("prompt", "a blue square moving up on a yellow background");
  type("ranks", "4");
  if (screenshots_.isEmpty()) make_it_small();
  click("generate");
  ASSERT_TRUE(eventually(
      [&] { return !window_->scene().preview.isNull() || state_of(0) > JobState::running; }));
  std::ignore = screenshot("running");
  ASSERT_TRUE(eventually(
      [&] { return !window_->scene().clip.frames.empty() || state_of(0) > JobState::done; }));
  ASSERT_TRUE(eventually([&] {
    const auto held = window_->scene().run->lock();
    return window_->scene().run->is_complete();
  }));
  const Job done = window_->library().jobs()[0];
  const RunSummary& run = window_->scene().summary();
  EXPECT_EQ(run.ranks(), 4);
  EXPECT_GT(done.bytes_moved, 0);
  EXPECT_EQ(total_of(run.traffic_up_to(run.layout.steps)), done.bytes_moved);
  double by_rates = 0;
  for (const RateHistory& history : run.received)
    by_rates += history.rate(0, 2 * run.seconds) * 2 * run.seconds;
  EXPECT_NEAR(by_rates / static_cast<double>(done.bytes_moved), 1, 1e-6);
  expect_every_page_filled();
  window_->resize(1920, 1080);
  find<QAction>("dark").trigger();
  expect_every_page_filled();

  click("advanced");
  type("steps", "1000");
  click("generate");
  ASSERT_TRUE(eventually([&] { return !window_->scene().preview.isNull(); }));
  click("cancel");
  ASSERT_TRUE(eventually([&] { return state_of(1) == JobState::cancelled; }));

  auto& gallery = find<Gallery>("gallery");
  QTest::mouseClick(gallery.viewport(), Qt::LeftButton, {},
                    gallery.visualItemRect(gallery.item(1)).center());
  click("export");
  auto* dialog = window_->findChild<QFileDialog*>();
  ASSERT_NE(dialog, nullptr);
  const QString file = data_.filePath("it's a video.mp4");
  ASSERT_TRUE(QTest::qWaitForWindowExposed(dialog));
  // Typing would open the list of completions at some moment, which then swallows the click.
  find<QLineEdit>("fileNameEdit").setText(file);
  QPushButton* save = dialog->findChild<QDialogButtonBox*>()->button(QDialogButtonBox::Save);
  ASSERT_TRUE(eventually([&] { return save->isEnabled(); }));
  QTest::mouseClick(save, Qt::LeftButton);
  const QLabel& banner = find<QLabel>("banner");
  ASSERT_TRUE(eventually([&] { return QFile::exists(file) || banner.isVisible(); }));
  ASSERT_EQ(banner.text().toStdString(), "");
  EXPECT_EQ(output_of("ffprobe", {"-v", "error", "-count_frames", "-show_entries",
                                  "stream=codec_name,nb_read_frames", "-of", "csv=p=0", file}),
            "h264," + std::to_string(done.settings.request.frames.value_or(0)) + "\n");
}

TEST_F(Studio, AResumedVideoIsThatOfItsCopiedCommandWhateverThePrompt) {
  type("prompt", "--a 'red' $(ball) \"moving\" `left`; \\ %1 <b>");
  make_it_small("12");
  click("generate");
  EXPECT_FALSE(find<QAction>("resume").isEnabled());
  ASSERT_TRUE(eventually([&] {
    return find<QProgressBar>("progress").value() >= 2 && !window_->scene().preview.isNull();
  }));
  click("cancel");
  ASSERT_TRUE(eventually([&] { return state_of(0) > JobState::running; }));
  const Job cancelled = window_->library().jobs()[0];
  const int saved =
      read_saved_run(path_of(cancelled.checkpoint_file())).value_or(SavedRun()).steps_done;
  ASSERT_GE(saved, 2);
  ASSERT_LT(saved, 12);

  click("resume");
  ASSERT_TRUE(eventually([&] { return !window_->scene().clip.frames.empty(); }));
  EXPECT_FALSE(QFile::exists(cancelled.checkpoint_file()));
  ASSERT_TRUE(eventually([&] {
    const auto held = window_->scene().run->lock();
    return window_->scene().run->is_complete();
  }));
  EXPECT_EQ(window_->scene().summary().first_step(), saved);
  for (const Page page : {Page::traffic, Page::blocks, Page::timeline}) turn_to(page);

  click("copy");
  const QString command = QApplication::clipboard()->text().replace("video.mp4", "f.png");
  output_of("sh", {"-c", "\"$0\"/" + command, QApplication::applicationDirPath()}, data_.path());
  const QImage ours(cancelled.frame_file(16));
  ASSERT_FALSE(ours.isNull());
  EXPECT_EQ(QImage(data_.filePath("f_0016.png")).convertToFormat(ours.format()), ours);
}

TEST_F(Studio, TheQueueAndThePromptSurviveAnErrorAndARestart) {
  make_it_small();
  const QString model = data_.filePath("empty model");
  QDir().mkpath(model);
  window_->open_path(model);
  ASSERT_TRUE(eventually([&] { return !find<QAbstractButton>("generate").isEnabled(); }));
  EXPECT_THAT(find<QLabel>("warning").text().toStdString(), HasSubstr("empty model"));
  find<QAction>("queue").trigger();
  ASSERT_TRUE(eventually([&] { return state_of(0) == JobState::failed; }));
  EXPECT_THAT(find<QLabel>("banner").text().toStdString(), HasSubstr("empty model"));

  QTest::keyClick(&find<QWidget>("model"), Qt::Key_Home);
  make_it_small();
  for (const char* prompt : {"a red ring", "a green cross"}) {
    type("prompt", prompt);
    find<QAction>("queue").trigger();
  }
  type("prompt", "not yet queued");
  ASSERT_TRUE(eventually([&] { return state_of(1) == JobState::running; }));
  start(vulkan_);
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), "not yet queued");
  ASSERT_TRUE(eventually([&] { return state_of(2) > JobState::running; }));
  EXPECT_THAT((std::array{state_of(0), state_of(1), state_of(2)}),
              ::testing::ElementsAre(JobState::failed, JobState::done, JobState::done));

  auto& gallery = find<Gallery>("gallery");
  for (const int row : {0, 1}) {
    QTest::mouseClick(gallery.viewport(), Qt::LeftButton,
                      row == 0 ? Qt::NoModifier : Qt::ControlModifier,
                      gallery.visualItemRect(gallery.item(row)).center());
  }
  ASSERT_TRUE(eventually([&] { return !window_->scene().other_clip.frames.empty(); }));
  std::ignore = screenshot("compare");
  click("reuse");
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), "a green cross");
}

TEST_F(Studio, OpensItsFilesOfVersion1Whole) {
  window_.reset();
  std::filesystem::remove_all(path_of(data_.path()));
  std::filesystem::copy(SPARSP_STORED_FILES "/version-1-studio", path_of(data_.path()),
                        std::filesystem::copy_options::recursive);
  start(vulkan_);
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), R"(a "green" cross, moving up)");
  EXPECT_EQ(find<QSpinBox>("frames").value(), 17);
  const Job& job = window_->library().jobs().at(0);
  EXPECT_THAT(job,
              ::testing::FieldsAre(::testing::_, ::testing::_, JobState::failed, "the disk is full",
                                   "{}", 12.5, 5'000'000'000, ::testing::_));
  EXPECT_EQ(command_line(job.settings).toStdString(),
            "sparsp generate --model models/wan --lora style.safetensors:0.5,0.25 "
            R"(--prompt 'it'\''s 清晨' --negative-prompt blurry )"
            "--image cat.jpg --preset distilled --width 832 --height 480 --frames 33 --fps 24 "
            "--steps 6 --guidance 4.5 --guidance-2 3 --sampler euler --shift 5 "
            "--seed 18446744073709551615 --sparsity top-k:keep=0.3 --strategy sparsp "
            "--device cuda:1 --ranks 2 --transport staged "
            "--max-vram 22.5 -o video.mp4");
}

TEST_F(Studio, ShowsNoDataForAStepThatTheCacheSkipped) {
  type("ranks", "2");
  make_it_small("4");
  click("advanced");
  type("step-cache", "1");
  click("generate");
  ASSERT_TRUE(eventually(
      [&] { return state_of(0) > JobState::running && !window_->scene().clip.frames.empty(); }));
  turn_to(Page::traffic);
  EXPECT_TRUE(shows(screenshot("computed"), 0x56B4E9));
  // The third of four steps, on the slider.
  const QPoint third(window_->viewport()->width() * 11 / 20, 20);
  QTest::mouseMove(window_->viewport(), third);
  QTest::mouseClick(window_->viewport(), Qt::LeftButton, {}, third);
  draw();
  ASSERT_EQ(window_->scene().step, 2);
  EXPECT_FALSE(shows(screenshot("skipped"), 0x56B4E9));
}

TEST(StoredForm, QualityOfVersion1BecomesASpeed) {
  for (const auto& [sparsity, options] : {std::pair("auto", ""),
                                          {"auto:quality=0.8", "--speed fast "},
                                          {"auto:block=64,quality=0.999", "--speed exact "},
                                          {"dense", "--speed exact "},
                                          {"radial", "--sparsity radial "}}) {
    const RunSettings settings = settings_from_json({{"prompt", "a"}, {"sparsity", sparsity}}, 1);
    EXPECT_EQ(command_line(settings).toStdString(),
              std::string("sparsp generate --prompt a ") + options + "-o video.mp4");
  }
  EXPECT_EQ(settings_from_json({{"sparsity", "dense"}}, 2).request.sparsity, "dense");
}

TEST_F(Studio, ARecordingThatCannotBeWrittenDoesNotCostTheVideo) {
  const Job job = make_video([](const Job& queued) { QDir().mkpath(queued.recording_file()); });
  ASSERT_EQ(job.state, JobState::done);
  EXPECT_EQ(load_clip(job).frames.size(), 17);
  EXPECT_THAT(find<QLabel>("banner").text().toStdString(), HasSubstr("run.rec"));
}

TEST_F(Studio, ExportLandsOnNoInputAndMovesAnotherClipAside) {
  const Job job = make_video();
  Job other{.settings = {.image = path_of(data_.filePath("cat_0003.png"))}};
  ASSERT_TRUE(QFile::copy(job.frame_file(0), name_of_path(other.settings.image)));
  for (const QString& file :
       {data_.filePath("videos/../cat.png"), job.frame_folder() + "/%04d.png"}) {
    EXPECT_THAT([&] { return export_clip(job, file, "", {job, other}); },
                ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("choose another")));
  }
  EXPECT_EQ(export_clip(job, data_.filePath("cat.png"), "", {job}),
            data_.filePath("cat.1_0003.png"));
}

TEST_F(Studio, RemoveAsksBeforeDeletingWhereThereIsNoTrash) {
  const Job job = make_video();
  const auto restore = qScopeGuard([home = qgetenv("HOME"), data = qgetenv("XDG_DATA_HOME")] {
    qputenv("HOME", home);
    qputenv("XDG_DATA_HOME", data);
  });
  qputenv("HOME", QFile::encodeName(data_.path()));
  qputenv("XDG_DATA_HOME", QFile::encodeName(job.frame_file(0)));  // a file, so it holds no trash
  for (const QMessageBox::StandardButton answer : {QMessageBox::Cancel, QMessageBox::Yes}) {
    find<Gallery>("gallery").select(job.folder);
    find<QAction>("remove").trigger();
    auto* question = window_->findChild<QMessageBox*>();
    ASSERT_NE(question, nullptr);
    ASSERT_TRUE(QFile::exists(job.frame_file(0)));
    question->button(answer)->click();
    ASSERT_TRUE(eventually([&] { return window_->findChild<QMessageBox*>() == nullptr; }));
    EXPECT_EQ(QFile::exists(job.folder), answer == QMessageBox::Cancel);
    EXPECT_EQ(window_->library().jobs().empty(), answer == QMessageBox::Yes);
  }
}

TEST_F(Studio, AMemoryLimitReachesTheRunAndItsCommand) {
  click("advanced");
  type("max-vram", "0.01");
  find<QAction>("queue").trigger();
  ASSERT_TRUE(eventually([&] { return state_of(0) == JobState::failed; }));
  EXPECT_THAT(find<QLabel>("banner").text().toStdString(), HasSubstr("is allowed"));
  click("copy");
  EXPECT_THAT(QApplication::clipboard()->text().toStdString(), HasSubstr(" --max-vram 0.01 "));
}

TEST_F(Studio, TakesDroppedLorasAndImagesAndSaysWhatTheModelMakesOfThem) {
  const QString lora = data_.filePath("my 风格.safetensors");
  const QByteArray header =
      R"({"proj_out.diff_b": {"dtype": "F32", "shape": [64], "data_offsets": [0, 256]}})";
  QFile file(lora);
  ASSERT_TRUE(file.open(QIODevice::WriteOnly));
  file.write(QByteArray(1, static_cast<char>(header.size())) + QByteArray(7, 0) + header +
             QByteArray(256, 0x3C));
  file.close();
  make_it_small();
  window_->open_path(lora);
  type("strength", "0.5");
  click("generate");
  ASSERT_TRUE(eventually([&] { return state_of(0) > JobState::running; }));
  const Job job = window_->library().jobs()[0];
  EXPECT_THAT(job.comment.toStdString(),
              HasSubstr(R"("loras":[{"file":"my 风格.safetensors","strength":0.5,)"));
  EXPECT_THAT(command_line(job.settings).toStdString(),
              HasSubstr("--lora '" + lora.toStdString() + ":0.5'"));

  QImage picture(90, 60, QImage::Format_RGB888);
  picture.fill(Qt::darkCyan);
  ASSERT_TRUE(picture.save(data_.filePath("start.png")));
  window_->open_path(data_.filePath("start.png"));
  ASSERT_TRUE(eventually([&] { return !find<QAbstractButton>("generate").isEnabled(); }));
  EXPECT_THAT(find<QLabel>("warning").text().toStdString(), HasSubstr("takes no start image"));
  std::ignore = screenshot("attachments");
  start(vulkan_);
  EXPECT_EQ(find<QLabel>("image").text(), "start.png");
  EXPECT_EQ(find<QDoubleSpinBox>("strength").value(), 0.5);
}

TEST_F(Studio, FollowsARecordingThatAnotherProcessIsWriting) {
  const QString recording = data_.filePath("server.rec");
  QProcess server;
  server.start(
      QApplication::applicationDirPath() + "/sparsp",
      {"generate", "--prompt", "a ring", "--width", "96", "--height", "96", "--frames", "9",
       "--steps", "1000", "--ranks", "3", "--record", recording, "-o", data_.filePath("v.y4m")});
  ASSERT_TRUE(eventually([&] { return QFile::exists(recording); }));
  window_->open_path(recording);
  for (int more = 0; more < 2; ++more) {
    const int step = window_->scene().step;
    EXPECT_TRUE(eventually([&] { return window_->scene().step > step; }));
  }
  server.kill();
  server.waitForFinished();

  window_->open_path(SPARSP_DEMO_MODEL "/sparsp.json");
  EXPECT_THAT(find<QLabel>("banner").text().toStdString(), HasSubstr("not a SparSP recording"));
}

TEST_F(Studio, SaysHowTheLiveFramesReachTheWindow) {
  const bool can_share =
      VulkanDevice(vulkan_, window_->viewport()).can_share && find_cards().usable.size() == 1;
  type("prompt", "a blue square moving up on a yellow background");
  click("advanced");
  type("steps", "1000");
  click("generate");
  ASSERT_TRUE(eventually([&] { return !window_->scene().preview.isNull(); }));
  draw();
  EXPECT_THAT(find<QLabel>("display").text().toStdString(),
              HasSubstr(can_share ? "stay on" : "uploaded to"));
}

TEST_F(Studio, SaysWhatToInstallWithoutVulkanAndStillMakesVideos) {
  QVulkanInstance missing;
  start(missing);
  EXPECT_THAT(find<QLabel>("no-vulkan").text().toStdString(), HasSubstr("mesa-vulkan-drivers"));
  make_it_small();
  click("generate");
  ASSERT_TRUE(eventually([&] { return state_of(0) > JobState::running; }));
  EXPECT_EQ(state_of(0), JobState::done);
  window_.reset();
}

}  // namespace
}  // namespace sparsp::ui

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  const QApplication application(argc, argv);
  return RUN_ALL_TESTS();
}
