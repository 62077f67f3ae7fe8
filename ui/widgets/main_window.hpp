#pragma once

#include <QMainWindow>
#include <QSettings>
#include <QTimer>

#include "ui/jobs/engine.hpp"
#include "ui/jobs/library.hpp"
#include "ui/views/views.hpp"

class QLabel;
class QProgressBar;
class QStackedWidget;
class QTabBar;
class QVulkanInstance;

namespace sparsp::ui {

class Gallery;
class JobForm;
class Viewport;

struct StudioPlaces {
  QString demo_model;
  QString data_folder;  ///< Holds the videos and the settings.
};

class MainWindow : public QMainWindow {
 public:
  /// Without a valid `vulkan`, everything works but the viewport.
  MainWindow(const StudioPlaces& places, QVulkanInstance& vulkan);
  ~MainWindow() override;

  /// A recording, or a model's folder.
  void open_path(const QString& path);

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] const Scene& scene() const { return scene_; }
  [[nodiscard]] const Pages& pages() const { return pages_; }
  /// Null without Vulkan.
  [[nodiscard]] Viewport* viewport() const { return viewport_; }

 protected:
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  // In main_window_layout.cpp.
  void make_centre(QVulkanInstance& vulkan);
  void make_docks();
  void make_menus();
  void make_status_bar();
  void explain_missing_vulkan(const QString& reason);
  void restore();
  void remember();

  void tick();
  void wake();
  /// Shows what `action` throws in the banner.
  void guarded(const std::function<void()>& action);
  void complain(const QString& message);
  void generate();
  void start_next();
  void finish(const Job& job);
  void cancel();
  void show_progress();
  void show_display();
  void show_selection();
  [[nodiscard]] const Job* selected_job() const;
  void resume_selected();
  void export_selected();
  void remove_selected();
  void ask_to_delete(const QStringList& folders);

  QSettings settings_;
  Library library_;
  Engine engine_;
  Scene scene_;
  Pages pages_;
  Background<std::array<Clip, 2>> loader_;
  Background<QString> exporter_;
  QString shown_folder_;
  QString display_device_;
  int seen_changes_ = 0;
  QTimer timer_;

  JobForm* form_;
  Gallery* gallery_;
  Viewport* viewport_ = nullptr;
  QTabBar* tabs_ = nullptr;
  QStackedWidget* stack_ = nullptr;
  QLabel* banner_ = nullptr;
  QLabel* stage_ = nullptr;
  QLabel* display_ = nullptr;
  QProgressBar* progress_ = nullptr;
  QWidget* cancel_button_ = nullptr;
  QAction* cancel_ = nullptr;
  QAction* dark_ = nullptr;
  QAction* export_ = nullptr;
  QAction* resume_ = nullptr;
  QList<QAction*> job_actions_;
};

}  // namespace sparsp::ui
