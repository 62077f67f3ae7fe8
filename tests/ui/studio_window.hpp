#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <QAbstractButton>
#include <QAction>
#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QJsonDocument>
#include <QLabel>
#include <QLineEdit>
#include <QListWidget>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProcess>
#include <QProgressBar>
#include <QPushButton>
#include <QScopeGuard>
#include <QScreen>
#include <QTemporaryDir>
#include <QTest>

#include "tests/ui/validated_vulkan.hpp"
#include "ui/viewport/viewport.hpp"
#include "ui/widgets/main_window.hpp"

namespace sparsp::ui {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

inline bool eventually(const std::function<bool()>& holds) {
  return QTest::qWaitFor(holds, 60'000);
}

inline QString beside_us(const char* program) {
  return QApplication::applicationDirPath() + "/" + program;
}

inline std::string output_of(const QString& program, const QStringList& arguments,
                             const QString& folder = {}) {
  QProcess process;
  process.setWorkingDirectory(folder);
  process.start(program, arguments);
  EXPECT_TRUE(process.waitForFinished(60'000));
  EXPECT_EQ(process.exitCode(), 0) << process.readAllStandardError().toStdString();
  return process.readAllStandardOutput().toStdString();
}

/// By ffprobe: the codec and the count of frames.
inline std::string probe(const QString& file) {
  return output_of("ffprobe", {"-v", "error", "-count_frames", "-show_entries",
                               "stream=codec_name,nb_read_frames", "-of", "csv=p=0", file});
}

/// Whether at least 100 pixels are about this colour.
inline bool shows(const QImage& image, const QColor& colour, int slack = 8) {
  int count = 0;
  for (int i = 0; i < image.width() * image.height(); ++i) {
    const QColor pixel = image.pixelColor(i % image.width(), i / image.width());
    const int distance = std::abs(pixel.red() - colour.red()) +
                         std::abs(pixel.green() - colour.green()) +
                         std::abs(pixel.blue() - colour.blue());
    count += distance <= slack ? 1 : 0;
  }
  return count >= 100;
}

/// Drives the real window, by its keys and buttons.
class Studio : public WithValidatedVulkan {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(WithValidatedVulkan::SetUp());
    // For the trash, the measured speeds, and the programs that tests start.
    for (const char* name : {"HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"})
      qputenv(name, QFile::encodeName(home_.path()));
    start(vulkan_);
  }

  void TearDown() override {
    window_.reset();
    WithValidatedVulkan::TearDown();
  }

  void start(QVulkanInstance& vulkan) {
    if (window_) window_->close();
    window_.reset();
    window_ = std::make_unique<MainWindow>(StudioFolders{SPARSP_DEMO_MODEL, data_}, vulkan);
    window_->show();
    ASSERT_TRUE(QTest::qWaitForWindowExposed(window_.get()));
    activate();
    ASSERT_TRUE(eventually([&] { return !text("about").empty() || !text("warning").empty(); }));
  }

  void activate() const {
    window_->activateWindow();
    ASSERT_TRUE(QTest::qWaitForWindowActive(window_.get()));
  }

  template <typename Widget>
  Widget& find(const char* name) const {
    auto* widget = window_->findChild<Widget*>(name);
    if (widget == nullptr) throw std::runtime_error(std::string("the window has no ") + name);
    return *widget;
  }

  [[nodiscard]] std::string text(const char* label) const {
    return find<QLabel>(label).text().toStdString();
  }

  [[nodiscard]] bool comes_to_say(const char* label, const char* words) const {
    return eventually([&] { return text(label).find(words) != std::string::npos; });
  }

  void click(const char* name) const {
    QTest::mouseClick(&find<QAbstractButton>(name), Qt::LeftButton);
  }

  void press(const char* keys) const {
    QTest::keySequence(
        QApplication::focusWidget() != nullptr ? QApplication::focusWidget() : window_.get(),
        QKeySequence(keys));
  }

  void type(const char* name, const QString& words) const {
    auto& field = find<QWidget>(name);
    field.setFocus();
    QTest::keyClick(&field, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClick(&field, Qt::Key_Backspace);
    QTest::keyClicks(&field, words);
  }

  void make_it_small(const char* steps = "2") const {
    for (const auto& [name, value] :
         {std::pair("width", "160"), {"height", "128"}, {"frames", "17"}, {"steps", steps}})
      type(name, value);
  }

  void generate() const { press("Ctrl+Return"); }

  [[nodiscard]] Scene& scene() const { return window_->shell().selection.scene(); }
  [[nodiscard]] const std::vector<Job>& jobs() const {
    return window_->shell().queue.library().jobs();
  }

  /// Returns the newest job, once the queue is through.
  Job finish() const {  // NOLINT(modernize-use-nodiscard): some tests only wait
    EXPECT_TRUE(eventually([&] {
      return std::ranges::all_of(jobs(),
                                 [](const Job& job) { return job.state >= JobState::done; });
    }));
    return jobs().at(jobs().size() - 1);
  }

  Job make_video(const char* steps = "1") const {
    make_it_small(steps);
    generate();
    Job job = finish();
    EXPECT_EQ(job.error.toStdString(), "");
    await_clip();
    return job;
  }

  /// And the whole of its recording.
  void await_clip() const {
    EXPECT_TRUE(eventually([&] {
      if (scene().clip.frames.empty() || !scene().run || !scene().verdict) return false;
      const auto held = scene().run->lock();
      return scene().run->is_complete();
    }));
  }

  void draw() const {
    Viewport& viewport = *window_->viewport();
    for (int frame = 0; frame < 3; ++frame) {
      const int drawn = viewport.frames_drawn();
      viewport.wake();
      ASSERT_TRUE(eventually([&] { return viewport.frames_drawn() > drawn; }));
    }
  }

  /// Returns the viewport's part. With SPARSP_SCREENSHOTS=FOLDER, the whole is kept there.
  // NOLINTNEXTLINE(modernize-use-nodiscard): some are only kept
  QImage screenshot(const QString& name) const {
    QTest::qWait(100);
    draw();
    // QWidget::grab() would leave the viewport blank.
    const QImage image = window_->screen()->grabWindow(window_->winId()).toImage();
    if (!screenshots_.isEmpty())
      image.save(QString("%1/%2-%3.png").arg(screenshots_, name).arg(image.width()));
    const double scale = window_->devicePixelRatio();
    const QPoint corner =
        window_->viewport()->mapToGlobal(QPoint()) - window_->mapToGlobal(QPoint());
    return image.copy(QRect(corner * scale, window_->viewport()->size() * scale));
  }

  void click_clip(int row, Qt::KeyboardModifier modifier = Qt::NoModifier) const {
    auto& gallery = find<QListWidget>("gallery");
    QTest::mouseClick(gallery.viewport(), Qt::LeftButton, modifier,
                      gallery.visualItemRect(gallery.item(row)).center());
  }

  void drop(const QString& file) const {
    QMimeData dragged;
    dragged.setUrls({QUrl::fromLocalFile(file)});
    QDragEnterEvent enter({1, 1}, Qt::CopyAction, &dragged, Qt::LeftButton, {});
    QDropEvent release({1, 1}, Qt::CopyAction, &dragged, Qt::LeftButton, {});
    QApplication::sendEvent(window_.get(), &enter);
    QApplication::sendEvent(window_.get(), &release);
  }

  /// The demo as a model that takes a start image, as Wan2.2's 5B does.
  [[nodiscard]] QString image_model(const QString& name) const {
    QString folder = home_.filePath(name);
    QDir().mkpath(folder);
    std::filesystem::copy(SPARSP_DEMO_MODEL, path_of(folder),
                          std::filesystem::copy_options::recursive);
    QFile index(folder + "/model_index.json");
    EXPECT_TRUE(index.open(QIODevice::ReadWrite));
    QJsonObject json = QJsonDocument::fromJson(index.readAll()).object();
    json["expand_timesteps"] = true;
    index.resize(0);
    index.write(QJsonDocument(json).toJson());
    return folder;
  }

  QString screenshots_ = qEnvironmentVariable("SPARSP_SCREENSHOTS");
  QTemporaryDir home_;
  QString data_ = home_.filePath("sparsp-studio");
  std::unique_ptr<MainWindow> window_;
};

}  // namespace sparsp::ui
