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

void print_median(const char* name, std::vector<double> values) {
  std::ranges::sort(values);
  const auto quartile = [&](std::size_t which) { return values[(values.size() - 1) * which / 4]; };
  std::cout << name << ": " << quartile(2) << " (quartiles " << quartile(1) << " and "
            << quartile(3) << ")\n";
}

/// In pairs, since a computer's speed drifts by more than the views cost.
void time_views(MainWindow& window) {
  constexpr int kPairs = 41;
  window.shell().go_to(Place::cards);
  std::vector<double> ratios(kPairs);
  for (bool is_watched = false; double& ratio : ratios) {
    const auto seconds = [&] {
      window.setVisible(is_watched);
      return make(window, clip_on(2, 12), is_watched).times.stages.denoise;
    };
    const double first = seconds();
    is_watched = !is_watched;
    ratio = is_watched ? seconds() / first : first / seconds();
  }
  print_median("steps with Cards in sight, over hidden", ratios);
}

void check_verdict(MainWindow& window) {
  const Scene& scene = window.shell().selection.scene();
  constexpr int kPairs = 9;
  std::vector<double> said(kPairs);
  std::vector<double> measured(kPairs);
  for (std::size_t i = 0; i < said.size(); ++i) {
    const double both = make(window, clip_on(2, 8), true).times.stages.total();
    QTest::qWait(500);
    wait_until([&] { return scene.verdict && scene.verdict->decoding > 0; });
    if (scene.verdict) said.at(i) = scene.verdict->seconds_alone / scene.verdict->seconds();
    measured.at(i) = make(window, clip_on(1, 8), false).times.stages.total() / both;
  }
  print_median("verdict", said);
  print_median("measured", measured);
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
