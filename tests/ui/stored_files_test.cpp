#include "tests/ui/studio_window.hpp"

namespace sparsp::ui {
namespace {

class StoredStudio : public Studio {
 protected:
  void start_with(const char* stored) {
    window_.reset();
    QDir(data_).removeRecursively();
    std::filesystem::copy(std::filesystem::path(SPARSP_STORED_FILES) / stored, path_of(data_),
                          std::filesystem::copy_options::recursive);
    start(vulkan_);
  }
};

TEST_F(StoredStudio, OpensItsFilesOfVersion2Whole) {
  start_with("version-2-studio");
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), R"(a "green" cross, moving up)");
  EXPECT_EQ(find<QLineEdit>("seed").text(), "7");
  const Job& job = jobs().at(0);
  EXPECT_EQ(std::tuple(job.state, job.seconds, job.times.stages.decode),
            std::tuple(JobState::done, 1.973, 0.729232742));
  EXPECT_EQ(command_line(job.asked.value_or(RunSettings{})).toStdString(),
            R"(sparsp generate --prompt 'a "green" cross, moving up' --width 160 --height 128 )"
            "--frames 17 --steps 2 --seed 7 --ranks 2 -o video.mp4");
  EXPECT_EQ(job.settings.request.guidance, 1.5);
  await_clip();
  EXPECT_EQ(scene().clip.frames.size(), 17);
  press("Ctrl+4");
  EXPECT_TRUE(comes_to_say("verdict", "These 2 ranks share cpu"));
  EXPECT_EQ(text("banner"), "");
}

TEST_F(StoredStudio, OpensItsFilesOfVersion1Whole) {
  start_with("version-1-studio");
  EXPECT_EQ(find<QPlainTextEdit>("prompt").toPlainText(), R"(a "green" cross, moving up)");
  EXPECT_EQ(find<QLineEdit>("frames").text(), "17");
  const Job& job = jobs().at(0);
  EXPECT_EQ(std::tuple(job.state, job.error, job.comment, job.seconds, job.bytes_moved),
            std::tuple(JobState::failed, "the disk is full", "{}", 12.5, 5'000'000'000U));
  EXPECT_EQ(command_line(job.settings).toStdString(),
            "sparsp generate --model models/wan --lora style.safetensors:0.5,0.25 "
            R"(--prompt 'it'\''s 清晨' --negative-prompt blurry )"
            "--image cat.jpg --preset distilled --width 832 --height 480 --frames 33 --fps 24 "
            "--steps 6 --guidance 4.5 --guidance-2 3 --sampler euler --shift 5 "
            "--seed 18446744073709551615 --sparsity top-k:keep=0.3 --strategy sparsp "
            "--device cuda:1 --ranks 2 --transport staged "
            "--max-vram 22.5 -o video.mp4");
}

TEST_F(Studio, PlaysExportsAndJudgesAFinishedJobOfVersion1) {
  window_.reset();
  const QString folder = data_ + "/videos/old";
  QDir().mkpath(folder + "/frames");
  QFile stored(SPARSP_STORED_FILES "/version-1-studio/videos/2026-12-26-094648-524/job.json");
  QFile finished(folder + "/job.json");
  ASSERT_TRUE(stored.open(QIODevice::ReadOnly) && finished.open(QIODevice::WriteOnly));
  finished.write(stored.readAll().replace("failed", "done").replace("the disk is full", ""));
  finished.close();
  QFile::copy(SPARSP_STORED_FILES "/version-1.rec", folder + "/run.rec");
  QImage frame(64, 48, QImage::Format_RGB888);
  for (int index = 0; index < 33; ++index) {
    frame.fill(QColor(index, 7, 200));
    frame.save(folder + QString::asprintf("/frames/%04d.png", index));
  }
  start(vulkan_);
  await_clip();
  ASSERT_EQ(scene().clip.frames.size(), 33);
  EXPECT_EQ(scene().clip.fps, 24);
  EXPECT_EQ(scene().clip.frames[32].pixelColor(0, 0), QColor(32, 7, 200));
  EXPECT_EQ(export_clip(jobs().at(0), home_.filePath("old.mp4"), "", jobs()), "");
  EXPECT_EQ(probe(home_.filePath("old.mp4")), "h264,33\n");
  for (const char* page : {"Ctrl+2", "Ctrl+4", "Ctrl+5", "Ctrl+6", "Ctrl+7"}) {
    press(page);
    draw();
  }
  EXPECT_THAT(text("verdict"), HasSubstr("bottleneck"));
  EXPECT_EQ(text("banner"), "");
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

}  // namespace
}  // namespace sparsp::ui
