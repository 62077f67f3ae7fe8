#include "ui/widgets/main_window.hpp"

#include <QAbstractSpinBox>
#include <QApplication>
#include <QClipboard>
#include <QCloseEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMimeData>
#include <QScreen>
#include <QStackedWidget>
#include <QTabBar>
#include <QVulkanInstance>

#include "ui/cards/cards_place.hpp"
#include "ui/create/create_place.hpp"
#include "ui/library/library_place.hpp"
#include "ui/viewport/viewport.hpp"
#include "ui/widgets/controls.hpp"
#include "ui/widgets/player_bar.hpp"
#include "ui/widgets/progress_strip.hpp"
#include "ui/widgets/theme.hpp"

namespace sparsp::ui {
namespace {

constexpr std::array kPlaceNames{"Create", "Library", "Cards"};

bool holds_files(const QMimeData* data) {
  return data != nullptr && (data->hasImage() || data->urls().value(0).isLocalFile());
}

bool takes_the_wheel_for_a_value(const QObject* control) {
  return std::ranges::any_of(std::array{"QComboBox", "QAbstractSpinBox", "QSlider", "QTabBar"},
                             [&](const char* kind) { return control->inherits(kind); });
}

}  // namespace

MainWindow::MainWindow(const StudioFolders& folders, QVulkanInstance& vulkan)
    : shell_{folders.data,
             QSettings(folders.data + "/settings.ini", QSettings::IniFormat),
             {folders.data + "/videos", folders.demo_model}},
      tabs_(new QTabBar),
      banner_(plain_label("banner", QPalette::BrightText)),
      titles_{new LineLabel("title"), new LineLabel("other-title")},
      stage_(new QStackedWidget) {
  constexpr int kTickMilliseconds = 50;
  constexpr int kRememberMilliseconds = 3000;  // so that a crash loses no prompt
  shell_.go_to = [this](Place place) { tabs_->setCurrentIndex(static_cast<int>(place)); };
  shell_.say = [this](const QString& message) { progress_->say(message); };
  shell_.complain = [this](const QString& message) {
    banner_->setText(message);
    banner_->parentWidget()->setVisible(!message.isEmpty());
  };
  shell_.redraw = [this] {
    if (viewport_ != nullptr) viewport_->wake(1);
  };
  const bool is_dark = shell_.settings.value("dark", true).toBool();
  apply_theme(is_dark);
  setWindowTitle("SparSP Studio");
  setAcceptDrops(true);

  add_file_menu();
  QMenu& making = *menuBar()->addMenu("&Make");
  QMenu& clip = *menuBar()->addMenu("&Clip");
  QMenu& view = *menuBar()->addMenu("&View");
  progress_ = new ProgressStrip(shell_, making);
  create_ = new CreatePlace(shell_, folders.demo_model, making, this);
  library_ = new LibraryPlace(shell_, *create_, clip, this);
  clip.addSeparator();
  player_ = new PlayerBar(shell_, clip);
  add_view_actions(view);
  dark_->setChecked(is_dark);
  cards_ = new CardsPlace(shell_, view);
  parts_ = {create_->parts(), library_->parts(), cards_->parts()};
  make_viewport(vulkan);
  lay_out();
  if (!restoreGeometry(shell_.settings.value("geometry").toByteArray()))
    resize(QSize(1366, 768).boundedTo(screen()->availableSize()));

  const Library& library = shell_.queue.library();
  if (!library.jobs().empty()) shell_.selection.select({library.jobs().back().folder});
  show_place(Place::create);
  tick();
  if (!library.unreadable().isEmpty())
    shell_.complain("Left alone, being damaged or from a later version: " +
                    library.unreadable().join(", "));
  qApp->installEventFilter(this);
  connect(&timer_, &QTimer::timeout, this, &MainWindow::tick);
  timer_.start(kTickMilliseconds);
  auto* saver = new QTimer(this);
  connect(saver, &QTimer::timeout, this, &MainWindow::remember);
  saver->start(kRememberMilliseconds);
}

// The places and widgets use members that go before QMainWindow's own destructor runs.
MainWindow::~MainWindow() {
  qApp->removeEventFilter(this);
  shell_.queue.engine().cancel();
  tabs_->disconnect(this);
  delete cards_;
  delete library_;
  delete create_;
  delete takeCentralWidget();
}

void MainWindow::add_file_menu() {
  QMenu& file = *menuBar()->addMenu("&File");
  shell_.add_action(file, "Open &model…", "open-model", {{"Ctrl+O"}},
                    [this] { create_->pick_model(); });
  shell_.add_action(file, "Open a &video or recording…", "open", {{"Ctrl+Shift+O"}}, [this] {
    for (const QString& path : QFileDialog::getOpenFileNames(this, "Open a video or a recording"))
      open_path(path);
  });
  shell_.add_action(file, "&Quit", "quit", {{"Ctrl+Q"}}, [this] { close(); });
}

void MainWindow::add_view_actions(QMenu& menu) {
  for (int place = 0; place < std::ssize(kPlaceNames); ++place) {
    tabs_->addTab(kPlaceNames.at(place));
    shell_.add_action(menu, kPlaceNames.at(place), "", {{QString("Ctrl+%1").arg(place + 1)}},
                      [this, place] { tabs_->setCurrentIndex(place); });
  }
  dark_ = shell_.add_action(menu, "&Dark", "dark", {{"Ctrl+D"}}, [this] {
    apply_theme(dark_->isChecked());
    shell_.redraw();
  });
  dark_->setCheckable(true);
  menu.addSeparator();
}

void MainWindow::make_viewport(QVulkanInstance& vulkan) {
  if (!vulkan.isValid()) {
    explain_missing_vulkan("no Vulkan driver was found");
    return;
  }
  viewport_ = new Viewport(vulkan, shell_.queue.engine().mailbox(),
                           {[this] { return pages_.draw(shell_.selection.scene()); },
                            [this](const QString& device) { display_device_ = device; },
                            [this](const QString& reason) { explain_missing_vulkan(reason); }});
  QWidget* container = createWindowContainer(viewport_);
  container->setAcceptDrops(false);
  container->setFocusPolicy(Qt::NoFocus);
  stage_->addWidget(container);
}

void MainWindow::explain_missing_vulkan(const QString& reason) {
  QLabel* advice = plain_label("no-vulkan", QPalette::WindowText);
  advice->setText(
      "The player and the live views need Vulkan, but " + reason +
      ".\n\nInstall your card's Vulkan driver, or on Debian and Ubuntu:\nsudo apt install "
      "libvulkan1 mesa-vulkan-drivers\n\nMaking and exporting videos works without it.");
  advice->setAlignment(Qt::AlignCenter);
  advice->setTextInteractionFlags(Qt::TextSelectableByMouse);
  stage_->setCurrentIndex(stage_->addWidget(advice));
  display_device_.clear();
  progress_->set_resting_message("No Vulkan");
}

void MainWindow::lay_out() {
  tabs_->setObjectName("places");
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  connect(tabs_, &QTabBar::currentChanged, this,
          [this](int index) { show_place(static_cast<Place>(index)); });
  banner_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  QWidget* notice = row_of({banner_, small_button("close-banner", "×", "Close this message",
                                                  [this] { shell_.complain({}); })});
  notice->hide();

  auto* names = new QHBoxLayout;
  for (LineLabel* title : titles_) {
    title->setAlignment(Qt::AlignCenter);
    names->addWidget(title, 1);
  }
  auto* middle = new QVBoxLayout;
  auto* across = new QHBoxLayout;
  across->setSpacing(fontMetrics().height());
  middle->setSpacing(fontMetrics().height() / 2);
  auto* centre = new QWidget;
  auto* column = new QVBoxLayout(centre);
  column->addWidget(tabs_);
  column->addWidget(notice);
  column->addLayout(across, 1);
  // In the order of the Tab key.
  across->addWidget(parts_[0].side);
  across->addWidget(parts_[1].side, 2);
  across->addLayout(middle, 3);
  middle->addWidget(parts_[2].head);
  middle->addLayout(names);
  middle->addWidget(stage_, 1);
  middle->addWidget(player_);
  middle->addWidget(parts_[0].foot);
  middle->addWidget(parts_[1].foot);
  column->addWidget(progress_);
  setCentralWidget(centre);
}

void MainWindow::show_place(Place place) {
  for (const PlaceParts& parts : parts_) {
    for (QWidget* part : {parts.side, parts.head, parts.foot}) {
      if (part != nullptr) part->setVisible(&parts == &parts_.at(static_cast<std::size_t>(place)));
    }
  }
  player_->setVisible(place != Place::cards);
  shell_.selection.scene().page = place == Place::cards ? cards_->page() : Page::video;
  const PlaceParts& own = parts_.at(static_cast<std::size_t>(place));
  (own.side != nullptr ? own.side : own.head)->setFocus();
  seen_selection_ = -1;
  tick();
  shell_.redraw();
}

void MainWindow::tick() {
  Selection& selection = shell_.selection;
  shell_.guarded([&] {
    const Job* running = shell_.queue.running();
    // Whoever is watching the work goes on to the next job.
    const bool is_watching =
        tabs_->currentIndex() == static_cast<int>(Place::create) && running == nullptr;
    if (const std::optional<Job> ended = shell_.queue.advance(); ended && !ended->error.isEmpty())
      shell_.complain(ended->error);
    if (is_watching && shell_.queue.running() != nullptr)
      selection.select({shell_.queue.running()->folder});
  });
  shell_.guarded([&] {
    if (selection.poll()) shell_.redraw();
  });
  const bool has_jobs = std::exchange(seen_jobs_, shell_.queue.changes()) != shell_.queue.changes();
  if (std::exchange(seen_selection_, selection.changes()) != selection.changes() || has_jobs) {
    const bool plays = selection.scene().page == Page::video;
    const Job* other = selection.job(1);
    titles_[0]->show_text(selection.title());
    titles_[1]->show_text(other != nullptr ? other->title() : "");
    titles_[0]->setVisible(plays);
    titles_[1]->setVisible(plays && other != nullptr);
    create_->show_jobs();
    library_->show_jobs();
    cards_->show_jobs();
    shell_.redraw();
  }
  shell_.guarded([&] { create_->poll(); });
  library_->poll();
  cards_->poll();
  player_->refresh();
  progress_->refresh();
  if (!display_device_.isEmpty())
    progress_->set_resting_message(
        (selection.scene().is_preview_shared ? "Live frames stay on " : "Frames are uploaded to ") +
        display_device_);
}

void MainWindow::remember() {
  constexpr int kSettingsVersion = 2;
  shell_.settings.setValue("version", kSettingsVersion);
  shell_.settings.setValue("dark", dark_->isChecked());
  shell_.settings.setValue("geometry", saveGeometry());
  create_->remember();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  remember();
  timer_.stop();
  shell_.guarded([this] { shell_.queue.suspend(); });
  event->accept();
}

void MainWindow::open_path(const QString& path) {
  shell_.guarded([&] {
    shell_.complain({});
    if (RecordingReader::is_recording(path_of(path))) {
      shell_.selection.open_recording(path);
      shell_.go_to(Place::cards);
    } else if (!is_video(path) && create_->take_file(path)) {
      shell_.go_to(Place::create);
    } else {
      shell_.selection.select({shell_.queue.import(path).folder});
      shell_.go_to(Place::library);
    }
  });
}

void MainWindow::take(const QMimeData& dropped) {
  const bool is_creating = tabs_->currentIndex() == static_cast<int>(Place::create);
  if (!dropped.urls().value(0).isLocalFile()) {
    shell_.guarded(
        [&] { open_path(create_->keep_picture(qvariant_cast<QImage>(dropped.imageData()))); });
    return;
  }
  for (const QUrl& url : dropped.urls()) {
    if (is_creating && is_video(url.toLocalFile())) {
      shell_.guarded([&] { create_->take_file(url.toLocalFile()); });
    } else {
      open_path(url.toLocalFile());
    }
  }
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (!holds_files(event->mimeData())) return;
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) { take(*event->mimeData()); }

bool MainWindow::eventFilter(QObject* target, QEvent* event) {
  if (event->type() == QEvent::Wheel && takes_the_wheel_for_a_value(target)) {
    event->ignore();  // on to what scrolls around it
    return true;
  }
  if (event->type() != QEvent::KeyPress && event->type() != QEvent::ShortcutOverride) return false;
  const auto* key = static_cast<QKeyEvent*>(event);
  if (!target->isWidgetType() || static_cast<QWidget*>(target)->window() != this) return false;
  // Text fields would take Ctrl+U, Ctrl+E and Ctrl+Z for their own editing.
  if (event->type() == QEvent::ShortcutOverride) {
    return key->modifiers().testFlag(Qt::ControlModifier) &&
           std::ranges::any_of(menuBar()->findChildren<QAction*>(), [&](const QAction* action) {
             return action->shortcuts().contains(key->keyCombination());
           });
  }
  if (!key->matches(QKeySequence::Paste) || !holds_files(QApplication::clipboard()->mimeData()))
    return false;
  take(*QApplication::clipboard()->mimeData());
  return true;
}

}  // namespace sparsp::ui
