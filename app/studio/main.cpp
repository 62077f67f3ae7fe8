#include <QApplication>
#include <QCommandLineParser>
#include <QDir>
#include <QLockFile>
#include <QMessageBox>
#include <QStandardPaths>
#include <QVulkanInstance>

#include "ui/viewport/vulkan_device.hpp"
#include "ui/widgets/main_window.hpp"

int main(int argc, char** argv) {
  // CUDA otherwise folds the streams of several slices into eight queues.
  if (!qEnvironmentVariableIsSet("CUDA_DEVICE_MAX_CONNECTIONS"))
    qputenv("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  const QApplication application(argc, argv);
  QApplication::setApplicationName("sparsp-studio");
  QApplication::setApplicationVersion(SPARSP_VERSION);
  QApplication::setDesktopFileName("sparsp-studio");
  QApplication::setWindowIcon(QIcon::fromTheme("sparsp"));
  QCommandLineParser parser;
  parser.setApplicationDescription("Make videos with SparSP, and see what each card gives.");
  parser.addHelpOption();
  parser.addVersionOption();
  parser.addPositionalArgument(
      "file", "A video, or a recording from sparsp generate --record, which may still be growing.",
      "[FILE]");
  parser.process(application);

  const QString data = QStandardPaths::writableLocation(QStandardPaths::AppDataLocation);
  QDir().mkpath(data);
  QLockFile lock(data + "/lock");
  lock.setStaleLockTime(0);
  if (!lock.tryLock() && lock.error() == QLockFile::LockFailedError) {
    QMessageBox::information(nullptr, "SparSP Studio",
                             "Studio is open already, and two would share one queue. Drop a "
                             "file on that window to open it.");
    return 1;
  }
  QVulkanInstance vulkan;
  sparsp::ui::create_instance(vulkan);
  sparsp::ui::MainWindow window({sparsp::ui::name_of_path(sparsp::demo_model()), data}, vulkan);
  window.show();
  if (!parser.positionalArguments().isEmpty()) window.open_path(parser.positionalArguments()[0]);
  return QApplication::exec();
}
