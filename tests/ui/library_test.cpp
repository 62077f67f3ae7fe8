#include <QMessageBox>

#include "tests/ui/studio_window.hpp"

namespace sparsp::ui {
namespace {

TEST_F(Studio, ThreeSeedsAreToldApartComparedAndOneIsExtended) {
  drop(image_model("model"));
  make_it_small();
  type("seed", "71-73");
  generate();
  finish();
  press("Ctrl+2");
  auto& gallery = find<QListWidget>("gallery");
  ASSERT_EQ(gallery.count(), 3);
  click_clip(0);
  ASSERT_TRUE(comes_to_say("title", "seed 73"));
  press("Shift+Right");
  ASSERT_TRUE(comes_to_say("comparison", "PSNR"));
  EXPECT_THAT(text("other-title"), HasSubstr("seed 72"));
  const QJsonDocument compared = QJsonDocument::fromJson(QByteArray::fromStdString(output_of(
      beside_us("sparsp"), {"compare", jobs()[2].video_file(), jobs()[1].video_file(), "--json"})));
  EXPECT_THAT(text("comparison"),
              HasSubstr(QString::number(compared["psnr"].toDouble(), 'f', 1).toStdString()));
  EXPECT_TRUE(eventually([&] { return scene().other_clip.frames.size() == 17; }));

  click_clip(1);
  ASSERT_TRUE(comes_to_say("title", "seed 72"));
  press("Ctrl+B");
  click("starred");
  EXPECT_EQ(gallery.count(), 1);
  click("starred");
  type("search", "circle 71");
  EXPECT_EQ(gallery.count(), 1);
  press("Ctrl+T");
  type("frames", "9");
  generate();
  const Job longer = finish();
  ASSERT_EQ(longer.error.toStdString(), "");
  EXPECT_EQ(probe(longer.video_file()), "h264,25\n");
  start(vulkan_);
  EXPECT_TRUE(jobs()[1].is_starred);
}

TEST_F(Studio, AClipIsVariedMadeExactAndSteppedThrough) {
  const Job first = make_video();
  press("Ctrl+2");
  press("Ctrl+Space");
  const double paused = scene().seconds;
  QTest::qWait(200);
  EXPECT_EQ(scene().seconds, paused);
  press("Ctrl+]");
  EXPECT_NE(scene().seconds, paused);

  press("Ctrl+Shift+X");
  EXPECT_THAT(command_line(finish().asked.value_or(RunSettings())).toStdString(),
              HasSubstr("--speed exact"));
  press("Ctrl+N");
  generate();
  const Job varied = finish();
  EXPECT_EQ(jobs().size(), 3);
  EXPECT_NE(varied.settings.request.seed, first.settings.request.seed);
  EXPECT_EQ(varied.settings.request.frames, 17);
}

TEST_F(Studio, ExportsUnderItsOwnNameAndOpensThatFileAgain) {
  const Job job = make_video();
  press("Ctrl+E");
  auto* dialog = window_->findChild<QFileDialog*>();
  ASSERT_NE(dialog, nullptr);
  ASSERT_TRUE(QTest::qWaitForWindowExposed(dialog));
  const QString file = home_.filePath(job.video);
  EXPECT_THAT(dialog->selectedFiles(), ElementsAre(file));
  dialog->findChild<QDialogButtonBox*>()->button(QDialogButtonBox::Save)->click();
  ASSERT_TRUE(comes_to_say("message", "Wrote"));
  EXPECT_EQ(probe(file), "h264,17\n");

  window_.reset();
  QDir(data_).removeRecursively();
  start(vulkan_);
  window_->open_path(file);
  ASSERT_TRUE(eventually([&] { return scene().clip.frames.size() == 17; }));
  EXPECT_EQ(jobs().at(0).title(), job.title());
}

TEST_F(Studio, PlaysAClipsSound) {
  const QString file = home_.filePath("tone.mp4");
  const QString heard = home_.filePath("heard.raw");
  output_of("ffmpeg", {"-v", "error", "-f", "lavfi", "-i", "color=s=64x64:d=1", "-f", "lavfi", "-i",
                       "aevalsrc=0.5*sin(2764*t)|0.5*sin(2764*t):s=32000:d=1", file});
  qputenv("SDL_AUDIODRIVER", "disk");
  qputenv("SDL_DISKAUDIOFILE", QFile::encodeName(heard));
  const auto restore = qScopeGuard([] { qputenv("SDL_AUDIODRIVER", "dummy"); });
  start(vulkan_);
  window_->open_path(file);
  EXPECT_TRUE(eventually([&] {
    QFile output(heard);
    const QByteArray bytes = output.open(QIODevice::ReadOnly) ? output.readAll() : "";
    std::vector<float> samples(bytes.size() / sizeof(float));
    std::memcpy(samples.data(), bytes.data(), samples.size() * sizeof(float));
    return !samples.empty() && std::abs(std::ranges::max(samples) - 0.5) < 0.1;
  }));
}

TEST_F(Studio, ExportLandsOnNoInputAndMovesAnotherClipAside) {
  const Job job = make_video();
  const Job other{.settings = {.image = path_of(home_.filePath("cat_0003.png"))}};
  ASSERT_TRUE(QFile::copy(job.thumbnail_file(), name_of_path(other.settings.image)));
  for (const QString& file : {home_.filePath("sparsp-studio/../cat.png"), job.video_file()}) {
    EXPECT_THAT([&] { return export_clip(job, file, "", {job, other}); },
                ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("choose another")));
  }
  EXPECT_EQ(export_clip(job, home_.filePath("cat.png"), "", {job}),
            home_.filePath("cat.1_0003.png"));
}

TEST_F(Studio, RemoveAsksBeforeDeletingWhereThereIsNoTrash) {
  const Job job = make_video();
  qputenv("XDG_DATA_HOME", QFile::encodeName(job.video_file()));  // a file, so it holds no trash
  press("Ctrl+2");
  for (const QMessageBox::StandardButton answer : {QMessageBox::Cancel, QMessageBox::Yes}) {
    click("remove");
    auto* question = window_->findChild<QMessageBox*>();
    ASSERT_NE(question, nullptr);
    ASSERT_TRUE(QFile::exists(job.video_file()));
    question->button(answer)->click();
    ASSERT_TRUE(eventually([&] { return window_->findChild<QMessageBox*>() == nullptr; }));
    EXPECT_EQ(QFile::exists(job.folder), answer == QMessageBox::Cancel);
    EXPECT_EQ(jobs().empty(), answer == QMessageBox::Yes);
  }
}

}  // namespace
}  // namespace sparsp::ui
