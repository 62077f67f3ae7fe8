#pragma once

#include <QMainWindow>
#include <QTimer>

#include "ui/views/views.hpp"
#include "ui/widgets/place.hpp"

class QLabel;
class QStackedWidget;
class QTabBar;
class QVulkanInstance;

class QMimeData;

namespace sparsp::ui {

class CardsPlace;
class CreatePlace;
class LibraryPlace;
class LineLabel;
class PlayerBar;
class ProgressStrip;
class Viewport;

struct StudioFolders {
  QString demo_model;
  QString data;  ///< Holds the videos and the settings.
};

/// Create, Library and Cards, around one viewport.
class MainWindow : public QMainWindow {
 public:
  /// Without a valid `vulkan`, everything works but the viewport.
  MainWindow(const StudioFolders& folders, QVulkanInstance& vulkan);
  ~MainWindow() override;

  /// A recording, a video for the library, or what the form takes.
  void open_path(const QString& path);

  [[nodiscard]] Shell& shell() { return shell_; }
  [[nodiscard]] const Pages& pages() const { return pages_; }
  /// Null without Vulkan.
  [[nodiscard]] Viewport* viewport() const { return viewport_; }

 protected:
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;
  bool eventFilter(QObject* target, QEvent* event) override;

 private:
  void add_file_menu();
  void add_view_actions(QMenu& menu);
  void make_viewport(QVulkanInstance& vulkan);
  void explain_missing_vulkan(const QString& reason);
  void lay_out();
  void show_place(Place place);
  /// What is dropped or pasted.
  void take(const QMimeData& dropped);
  void tick();
  void remember();

  Shell shell_;
  Pages pages_;
  QString display_device_;
  int seen_jobs_ = -1;
  int seen_selection_ = -1;
  QTimer timer_;

  QTabBar* tabs_;
  QLabel* banner_;
  std::array<LineLabel*, 2> titles_;
  QStackedWidget* stage_;
  Viewport* viewport_ = nullptr;
  QAction* dark_ = nullptr;
  PlayerBar* player_ = nullptr;
  ProgressStrip* progress_ = nullptr;
  CreatePlace* create_ = nullptr;
  LibraryPlace* library_ = nullptr;
  CardsPlace* cards_ = nullptr;
  std::array<PlaceParts, 3> parts_;
};

}  // namespace sparsp::ui
