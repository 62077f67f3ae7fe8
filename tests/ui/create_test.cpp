#include <QScrollArea>
#include <QScrollBar>

#include "tests/ui/studio_window.hpp"
#include "ui/jobs/clip.hpp"

namespace sparsp::ui {
namespace {

void write_lora(const QString& path, char filling = 0x3C) {
  const QByteArray header =
      R"({"proj_out.diff_b": {"dtype": "F32", "shape": [64], "data_offsets": [0, 256]}})";
  QDir().mkpath(QFileInfo(path).path());
  QFile file(path);
  ASSERT_TRUE(file.open(QIODevice::WriteOnly));
  file.write(QByteArray(1, static_cast<char>(header.size())) + QByteArray(7, 0) + header +
             QByteArray(256, filling));
}

TEST_F(Studio, TheFirstRunGivesAnMp4WithTheKeysAlone) {
  auto& prompt = find<QPlainTextEdit>("prompt");
  EXPECT_TRUE(prompt.hasFocus());
  EXPECT_EQ(prompt.toPlainText(), "a red circle moving left");
  EXPECT_TRUE(comes_to_say("outlook", "Predicted"));
  type("prompt", "a blue square moving up on a yellow background");
  const Job job = make_video("4");
  EXPECT_THAT(job.video.toStdString(), ::testing::MatchesRegex("a-blue-square.*-0.mp4"));
  EXPECT_EQ(probe(job.video_file()), "h264,17\n");
  EXPECT_TRUE(shows(screenshot("first"), {45, 95, 235}, 60));
}

TEST_F(Studio, GenerateTakesWhatIsBeingTypedAndNothingThatIsRefused) {
  make_it_small();
  for (const auto& [field, wrong, right] :
       {std::tuple("steps", "x", "3"), {"steps", "0", "1"}, {"seed", "4-", "41"}}) {
    type(field, wrong);
    generate();
    EXPECT_TRUE(jobs().empty()) << wrong;
    EXPECT_NE(text("warning"), "");
    type(field, right);
  }
  generate();
  ASSERT_EQ(jobs().size(), 1);
  EXPECT_EQ(jobs()[0].settings.request.seed, 41);
  EXPECT_EQ(jobs()[0].settings.request.steps, 1);
  generate();
  EXPECT_EQ(jobs().size(), 1);
  EXPECT_THAT(text("message"), HasSubstr("already"));
}

TEST_F(Studio, TheWheelScrollsTheFormAndChangesNoField) {
  click("advanced");
  QTest::qWait(100);
  auto& form = find<QScrollArea>("form");
  auto& speed = find<QComboBox>("speed");
  speed.setFocus();
  const QPointF place = speed.mapTo(window_.get(), speed.rect().center());
  QWheelEvent turn(place, window_->mapToGlobal(place), {}, {0, -120}, {}, {}, Qt::NoScrollPhase,
                   false);
  QSpontaneKeyEvent::setSpontaneous(&turn);
  qApp->notify(window_->windowHandle(), &turn);
  EXPECT_EQ(speed.currentText(), "balanced");
  EXPECT_GT(form.verticalScrollBar()->value(), 0);
}

TEST_F(Studio, UndoBringsBackWhatAnotherModelWiped) {
  make_it_small();
  drop(image_model("other"));
  EXPECT_EQ(find<QLineEdit>("frames").text(), "");
  press("Ctrl+Z");
  EXPECT_EQ(find<QLineEdit>("frames").text(), "17");
  EXPECT_THAT(text("model"), Not(HasSubstr("other")));
  press("Ctrl+Shift+Z");
  EXPECT_THAT(text("model"), HasSubstr("other"));
}

TEST_F(Studio, FieldsShowTheValueThatIsUsedAndAPresetWinsOverOldSettings) {
  auto& steps = find<QLineEdit>("steps");
  EXPECT_GT(steps.placeholderText().toInt(), 4);
  EXPECT_THAT(text("steps-source"), HasSubstr("model"));
  EXPECT_GE(find<QComboBox>("sampler").findText("lcm"), 0);
  make_video();
  type("steps", "7");
  press("Ctrl+U");
  EXPECT_EQ(text("steps-source"), "yours");
  EXPECT_THAT(text("advanced-given"), HasSubstr("steps 1"));
  QTest::keyClicks(&find<QComboBox>("preset"), "distilled");
  EXPECT_TRUE(comes_to_say("steps-source", "preset"));
  EXPECT_EQ(steps.placeholderText(), "4");
  generate();
  EXPECT_EQ(finish().settings.request.steps, 4);
}

TEST_F(Studio, ThePickerTellsModelsApartAndForgetsOne) {
  EXPECT_FALSE(find<QLabel>("image").isVisible());
  click("pick-model");
  QTimer::singleShot(0, [this, folder = image_model("a/model")] {
    find<QLineEdit>("fileNameEdit").setText(folder);
    window_->findChild<QFileDialog*>()->metaObject()->invokeMethod(
        window_->findChild<QFileDialog*>(), "accept");
  });
  click("model-folder");
  EXPECT_TRUE(eventually([&] { return find<QLabel>("image").isVisible(); }));
  drop(image_model("b/model"));
  QTest::qWait(500);
  QDir(home_.filePath("a/model/vae")).removeRecursively();
  click("pick-model");
  auto& offers = find<QListWidget>("offers");
  const auto listed = [&](const char* name) { return offers.findItems(name, Qt::MatchContains); };
  ASSERT_TRUE(eventually([&] { return listed("b/model").size() == 1; }));
  ASSERT_EQ(listed("a/model").size(), 1);
  EXPECT_THAT(listed("a/model")[0]->text().toLower().toStdString(), HasSubstr("vae"));
  offers.setCurrentItem(listed("a/model")[0]);
  click("forget");
  EXPECT_TRUE(eventually([&] { return listed("a/model").empty() && !listed("b/model").empty(); }));
}

TEST_F(Studio, AJobKeepsItsStartImageAndAPictureCanBePasted) {
  QImage picture(90, 60, QImage::Format_RGB888);
  picture.fill(Qt::darkCyan);
  QApplication::clipboard()->setImage(picture);
  press("Ctrl+V");
  QApplication::clipboard()->clear();
  EXPECT_TRUE(comes_to_say("warning", "takes no start image"));
  EXPECT_THAT(text("image"), HasSubstr("pasted"));

  const QString file = home_.filePath("it's 清晨.png");
  ASSERT_TRUE(picture.save(file));
  drop(image_model("model"));
  drop(file);
  make_it_small("1");
  generate();
  QFile::remove(file);
  const Job job = finish();
  ASSERT_EQ(job.error.toStdString(), "");
  EXPECT_EQ(QImage(name_of_path(job.settings.image)).convertToFormat(picture.format()), picture);
}

TEST_F(Studio, ADroppedLoraReachesTheRunAndSurvivesARestart) {
  const QString lora = home_.filePath("my 风格.safetensors");
  write_lora(lora);
  drop(lora);
  type("lora-strength", "0.5");
  const Job job = make_video();
  EXPECT_THAT(job.comment.toStdString(),
              HasSubstr(R"("loras":[{"file":"my 风格.safetensors","strength":0.5,)"));
  EXPECT_THAT(command_line(job.settings).toStdString(),
              HasSubstr("--lora '" + lora.toStdString() + ":0.5'"));
  start(vulkan_);
  EXPECT_EQ(find<QWidget>("lora-strength").property("value").toDouble(), 0.5);
}

TEST_F(Studio, ALoraThatIsSavedAgainMakesAnotherVideo) {
  const QString lora = home_.filePath("style.safetensors");
  write_lora(lora);
  drop(lora);
  const Job first = make_video();
  write_lora(lora, 0x3E);
  const Job second = make_video();
  EXPECT_THAT(compare_clips(first, second).toStdString(), HasSubstr("The worst is frame"));
}

TEST_F(Studio, ThePickersListComfyUisFoldersWithWhatEachFileLacks) {
  const QString whole = image_model("ComfyUI/models/diffusers/toy");
  const QDir models(home_.filePath("ComfyUI/models"));
  models.mkpath("diffusion_models");
  QFile::copy(whole + "/transformer/diffusion_pytorch_model.safetensors",
              models.filePath("diffusion_models/bare.safetensors"));
  write_lora(models.filePath("loras/wan/style.safetensors"));
  QFile::copy(whole + "/vae/diffusion_pytorch_model.safetensors",
              models.filePath("loras/misplaced.safetensors"));
  start(vulkan_);
  const auto row_of = [&](const char* name) {
    auto& offers = find<QListWidget>("offers");
    EXPECT_TRUE(eventually([&] { return offers.count() > 0; }));
    offers.setCurrentItem(offers.findItems(name, Qt::MatchStartsWith).value(0));
    return offers.currentItem() != nullptr ? offers.currentItem()->text().toStdString() : "";
  };
  const auto accept = [&] {
    find<QDialog>("picker").accept();
    EXPECT_TRUE(eventually([&] { return window_->findChild<QDialog*>("picker") == nullptr; }));
    activate();
  };
  click("pick-model");
  EXPECT_THAT(row_of("bare.safetensors"), HasSubstr("VAE"));
  EXPECT_THAT(row_of("diffusers/toy"), HasSubstr("Wan"));
  accept();
  click("pick-lora");
  EXPECT_THAT(row_of("misplaced.safetensors"), HasSubstr("It is no LoRA"));
  EXPECT_THAT(row_of("style.safetensors"), HasSubstr("loras/wan"));
  accept();
  const Job job = make_video();
  EXPECT_EQ(name_of_path(job.settings.model), whole);
  EXPECT_THAT(job.comment.toStdString(), HasSubstr("style.safetensors"));
}

TEST_F(Studio, SaysWhatToInstallWithoutVulkanAndStillMakesVideos) {
  QVulkanInstance missing;
  start(missing);
  EXPECT_THAT(text("no-vulkan"), HasSubstr("mesa-vulkan-drivers"));
  EXPECT_EQ(make_video().state, JobState::done);
  window_.reset();
}

}  // namespace
}  // namespace sparsp::ui
