#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QDockWidget>
#include <QFileDialog>
#include <QJsonDocument>
#include <QLabel>
#include <QMenuBar>
#include <QProgressBar>
#include <QStackedWidget>
#include <QStatusBar>
#include <QTabBar>
#include <QToolButton>
#include <QVBoxLayout>
#include <QVulkanInstance>

#include "ui/viewport/viewport.hpp"
#include "ui/widgets/gallery.hpp"
#include "ui/widgets/job_form.hpp"
#include "ui/widgets/main_window.hpp"
#include "ui/widgets/theme.hpp"

namespace sparsp::ui {
namespace {

constexpr int kSettingsVersion = 2;
constexpr std::array kPageNames{"Video", "Traffic", "Sparsity and placement", "Timeline",
                                "What if"};

QToolButton* button_for(QAction* action) {
  auto* button = new QToolButton;
  button->setDefaultAction(action);
  button->setObjectName(action->objectName());
  button->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
  return button;
}

}  // namespace

void MainWindow::make_centre(QVulkanInstance& vulkan) {
  tabs_ = new QTabBar;
  tabs_->setObjectName("pages");
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  for (const char* name : kPageNames) tabs_->addTab(name);
  connect(tabs_, &QTabBar::currentChanged, this, [this](int index) {
    pages_.shown = static_cast<Page>(index);
    wake();
  });
  banner_ = new QLabel;
  banner_->setObjectName("banner");
  banner_->setTextFormat(Qt::PlainText);
  banner_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  banner_->setWordWrap(true);
  banner_->hide();
  stack_ = new QStackedWidget;
  auto* centre = new QWidget;
  auto* column = new QVBoxLayout(centre);
  column->setContentsMargins({});
  column->setSpacing(0);
  column->addWidget(tabs_);
  column->addWidget(banner_);
  column->addWidget(stack_, 1);
  setCentralWidget(centre);
  if (!vulkan.isValid()) {
    explain_missing_vulkan("no Vulkan driver was found");
    return;
  }
  viewport_ = new Viewport(vulkan, engine_.mailbox(),
                           {[this] { return pages_.draw(scene_); },
                            [this](const QString& device) {
                              display_device_ = device;
                              show_display();
                            },
                            [this](const QString& reason) { explain_missing_vulkan(reason); }});
  stack_->addWidget(createWindowContainer(viewport_));
}

void MainWindow::explain_missing_vulkan(const QString& reason) {
  auto* advice = new QLabel(
      "The player and the live views need Vulkan, but " + reason +
      ".\n\nInstall your card's Vulkan driver, or on Debian and Ubuntu:\nsudo apt install "
      "libvulkan1 mesa-vulkan-drivers\n\nMaking and exporting videos works without it.");
  advice->setObjectName("no-vulkan");
  advice->setAlignment(Qt::AlignCenter);
  advice->setWordWrap(true);
  advice->setTextInteractionFlags(Qt::TextSelectableByMouse);
  stack_->setCurrentIndex(stack_->addWidget(advice));
  display_->setText("No Vulkan");
}

void MainWindow::make_docks() {
  const auto dock = [&](const char* title, QWidget* contents, Qt::DockWidgetArea side,
                        int columns) {
    auto* result = new QDockWidget(title);
    result->setObjectName(title);
    result->setWidget(contents);
    addDockWidget(side, result);
    resizeDocks({result}, {columns * fontMetrics().height()}, Qt::Horizontal);
    findChild<QMenu*>("view")->addAction(result->toggleViewAction());
  };
  auto* videos = new QWidget;
  auto* grid = new QGridLayout(videos);
  grid->addWidget(gallery_, 0, 0, 1, 2);
  auto* hint = new QLabel("Ctrl-click a second video to compare.");
  hint->setForegroundRole(QPalette::PlaceholderText);
  hint->setWordWrap(true);
  grid->addWidget(hint, 1, 0, 1, 2);
  for (int i = 0; i < job_actions_.size(); ++i)
    grid->addWidget(button_for(job_actions_[i]), 2 + i / 2, i % 2);
  gallery_->addActions(job_actions_);
  dock("New video", form_, Qt::LeftDockWidgetArea, 19);
  dock("Videos", videos, Qt::RightDockWidgetArea, 17);
}

void MainWindow::make_menus() {
  const auto add = [&](QMenu* menu, const QString& text, const char* name, const char* keys,
                       const std::function<void()>& action) {
    QAction* result =
        menu->addAction(text, QKeySequence(keys), this, [this, action] { guarded(action); });
    result->setObjectName(name);
    return result;
  };
  QMenu* file = menuBar()->addMenu("&File");
  add(file, "Open &model…", "open-model", "Ctrl+O", [this] { form_->browse_for_model(); });
  add(file, "Open &recording…", "open-recording", "Ctrl+Shift+O", [this] {
    if (const QString path = QFileDialog::getOpenFileName(this, "Open a recording");
        !path.isEmpty())
      open_path(path);
  });
  add(file, "&Quit", "quit", "Ctrl+Q", [this] { close(); });

  QMenu* video = menuBar()->addMenu("Vide&o");
  add(video, "&Generate", "queue", "Ctrl+Return", [this] { generate(); });
  cancel_ = add(video, "&Cancel", "cancel", "Ctrl+.", [this] { cancel(); });
  add(video, "&Play or pause", "play", "Ctrl+Space", [this] {
    scene_.is_playing = !scene_.is_playing;
    wake();
  });
  const auto copy = [this](const RunSettings& settings) {
    QApplication::clipboard()->setText(command_line(settings));
    statusBar()->showMessage("Copied the command line", 3000);
  };
  add(video, "Copy the form as a command line", "copy-form", "",
      [this, copy] { copy(form_->settings()); });
  video->addSeparator();
  job_actions_ = {
      export_ = add(video, "&Export…", "export", "Ctrl+E", [this] { export_selected(); }),
      add(video, "&Use these settings", "reuse", "Ctrl+U",
          [this] {
            form_->set_settings(selected_job()->asked.value_or(selected_job()->settings));
          }),
      add(video, "Copy as command &line", "copy", "Ctrl+Shift+C",
          [this, copy] { copy(selected_job()->settings); }),
      add(video, "Show its &folder", "folder", "",
          [this] { QDesktopServices::openUrl(QUrl::fromLocalFile(selected_job()->folder)); }),
      resume_ = add(video, "Re&sume", "resume", "Ctrl+R", [this] { resume_selected(); }),
      add(video, "&Remove", "remove", "", [this] { remove_selected(); })};
  job_actions_[0]->setIconText("Export…");
  job_actions_[1]->setIconText("Use settings");
  job_actions_[2]->setIconText("Copy command");
  job_actions_[3]->setIconText("Show folder");

  QMenu* view = menuBar()->addMenu("&View");
  view->setObjectName("view");
  for (int page = 0; page < std::ssize(kPageNames); ++page) {
    add(view, kPageNames.at(page), "", qPrintable(QString("Ctrl+%1").arg(page + 1)),
        [this, page] { tabs_->setCurrentIndex(page); });
  }
  view->addSeparator();
  dark_ = add(view, "&Dark", "dark", "Ctrl+D", [this] {
    apply_theme(dark_->isChecked());
    wake();
  });
  dark_->setCheckable(true);
}

void MainWindow::make_status_bar() {
  stage_ = new QLabel;
  display_ = new QLabel;
  display_->setObjectName("display");
  for (QLabel* text : {stage_, display_}) text->setContentsMargins(6, 4, 6, 4);
  display_->setForegroundRole(QPalette::PlaceholderText);
  progress_ = new QProgressBar;
  progress_->setObjectName("progress");
  progress_->setMaximumWidth(14 * fontMetrics().height());
  progress_->setTextVisible(false);
  cancel_button_ = button_for(cancel_);
  cancel_button_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
  statusBar()->setSizeGripEnabled(false);
  for (QWidget* widget : std::initializer_list<QWidget*>{progress_, cancel_button_, stage_})
    statusBar()->addWidget(widget);
  statusBar()->addPermanentWidget(display_);
}

void MainWindow::restore() {
  dark_->setChecked(settings_.value("dark", true).toBool());
  apply_theme(dark_->isChecked());
  if (!restoreGeometry(settings_.value("geometry").toByteArray())) resize(1366, 768);
  restoreState(settings_.value("docks").toByteArray());
  for (const QString& folder : settings_.value("models").toStringList())
    form_->add_known_model(folder);
  form_->set_settings(settings_from_json(
      QJsonDocument::fromJson(settings_.value("form").toString().toUtf8()).object(),
      settings_.value("version", 1).toInt()));
}

void MainWindow::remember() {
  settings_.setValue("version", kSettingsVersion);
  settings_.setValue("dark", dark_->isChecked());
  settings_.setValue("geometry", saveGeometry());
  settings_.setValue("docks", saveState());
  settings_.setValue("models", form_->known_models());
  settings_.setValue(
      "form", QString(QJsonDocument(to_json(form_->settings())).toJson(QJsonDocument::Compact)));
}

}  // namespace sparsp::ui
