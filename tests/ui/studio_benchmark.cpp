// Times Studio on the demo model.
//
//   sparsp-studio-benchmark library|views|verdict

#include <QApplication>
#include <QDir>
#include <QElapsedTimer>
#include <QEventLoop>
#include <QTemporaryDir>
#include <QTest>
#include <iostream>

#include "ui/viewport/viewport.hpp"
#include "ui/viewport/vulkan_device.hpp"
#include "ui/widgets/main_window.hpp"

namespace {

using namespace sparsp;
using namespace sparsp::ui;

/// Sleeps between events, as the program does.
void wait_until(const std::function<bool()>& holds) {
  while (!holds()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
}

RunSettings clip_on(int ranks, int steps) {
  static std::uint64_t seed = 0;
  RunSettings settings;
  settings.request.prompt = "a red circle moving left";
  settings.request.seed = ++seed;
  settings.request.steps = steps;
  settings.request.guidance = 1;
  settings.hardware.ranks = ranks;
  return settings;
}

ui::Job make(MainWindow& window, const RunSettings& settings, bool is_watched) {
  Shell& shell = window.shell();
  const QString folder = shell.queue.add(settings).folder;
  shell.selection.select(is_watched ? QStringList(folder) : QStringList());
  wait_until([&] { return shell.queue.library().find(folder)->state > JobState::running; });
  return *shell.queue.library().find(folder);
}

void time_library(const StudioFolders& folders, QVulkanInstance& vulkan) {
  const QString first = [&] {
    MainWindow window(folders, vulkan);
    return make(window, clip_on(1, 1), false).folder;
  }();
  for (int copy = 1; copy < 1000; ++copy)
    std::filesystem::copy(path_of(first), path_of(first + "-" + QString::number(copy)));
  QElapsedTimer timer;
  timer.start();
  MainWindow window(folders, vulkan);
  window.show();
  window.shell().go_to(Place::library);
  wait_until([&] {
    return !window.shell().selection.scene().clip.frames.empty() &&
           window.viewport()->frames_drawn() > 0;
  });
  window.repaint();
  std::cout << window.shell().queue.library().jobs().size() << " clips open in " << timer.elapsed()
            << " ms\n";
}

void time_views(MainWindow& window) {
  window.shell().go_to(Place::cards);
  std::array<std::vector<double>, 2> seconds;
  for (const int watched : {0, 1, 1, 0, 0, 1, 1, 0, 0, 1}) {
    window.setVisible(watched == 1);
    seconds.at(watched).push_back(make(window, clip_on(2, 12), watched == 1).times.stages.denoise);
  }
  for (auto& own : seconds) std::ranges::sort(own);
  for (const int watched : {0, 1}) {
    const auto& own = seconds.at(watched);
    std::cout << (watched == 1 ? "Cards in sight: " : "hidden: ") << own[2] << " s (" << own[0]
              << " to " << own[4] << ")\n";
  }
}

void check_verdict(MainWindow& window) {
  const ui::Job both = make(window, clip_on(2, 8), true);
  const Scene& scene = window.shell().selection.scene();
  QTest::qWait(500);
  wait_until([&] { return scene.verdict && scene.verdict->decoding > 0; });
  if (scene.verdict) std::cout << scene.verdict->sentence.toStdString() << '\n';
  const StageSeconds alone = make(window, clip_on(1, 8), false).times.stages;
  for (const StageSeconds& own : {both.times.stages, alone}) {
    std::cout << "steps " << own.denoise << " s, decoding " << own.decode << " s, the rest "
              << own.encode_text + own.load << " s\n";
  }
  std::cout << "measured: " << alone.total() / both.times.stages.total() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const QApplication application(argc, argv);
  const QString what = QApplication::arguments().value(1);
  const QTemporaryDir data;
  const StudioFolders folders{SPARSP_DEMO_MODEL, data.path()};
  QVulkanInstance vulkan;
  if (!create_instance(vulkan)) return 1;
  if (what == "library") {
    time_library(folders, vulkan);
  } else {
    MainWindow window(folders, vulkan);
    what == "views" ? time_views(window) : check_verdict(window);
  }
}
