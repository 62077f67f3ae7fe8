#include "ui/widgets/main_window.hpp"

#include <QAction>
#include <QCloseEvent>
#include <QFileDialog>
#include <QLabel>
#include <QMessageBox>
#include <QMimeData>
#include <QProgressBar>
#include <QPushButton>
#include <QStatusBar>
#include <QTabBar>

#include "ui/format.hpp"
#include "ui/viewport/viewport.hpp"
#include "ui/widgets/gallery.hpp"
#include "ui/widgets/job_form.hpp"

namespace sparsp::ui {

MainWindow::MainWindow(const StudioPlaces& places, QVulkanInstance& vulkan)
    : settings_(places.data_folder + "/settings.ini", QSettings::IniFormat),
      library_(places.data_folder + "/videos"),
      engine_(places.demo_model),
      form_(new JobForm(places.demo_model, [this] { guarded([this] { generate(); }); })),
      gallery_(new Gallery) {
  constexpr int kTickMilliseconds = 50;
  constexpr int kRememberMilliseconds = 3000;  // so that a crash loses no prompt
  setWindowTitle("SparSP Studio");
  setAcceptDrops(true);
  make_menus();
  make_status_bar();
  make_centre(vulkan);
  make_docks();
  restore();
  connect(gallery_, &Gallery::itemSelectionChanged, this, &MainWindow::show_selection);
  gallery_->show_jobs(library_);
  gallery_->setCurrentRow(0);
  show_selection();
  if (!library_.unreadable().isEmpty())
    complain("Left alone, being damaged or from a later version: " +
             library_.unreadable().join(", "));
  connect(&timer_, &QTimer::timeout, this, [this] { guarded([this] { tick(); }); });
  timer_.start(kTickMilliseconds);
  auto* saver = new QTimer(this);
  connect(saver, &QTimer::timeout, this, &MainWindow::remember);
  saver->start(kRememberMilliseconds);
  show_progress();
}

// The widgets call back into members that go before QMainWindow's own destructor runs.
MainWindow::~MainWindow() {
  gallery_->disconnect(this);
  delete takeCentralWidget();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  remember();
  timer_.stop();
  engine_.cancel();
  if (const Job* running = library_.first_in_state(JobState::running)) {
    Job later = *running;
    later.state = JobState::waiting;
    guarded([&] { library_.update(later); });
  }
  event->accept();
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (event->mimeData()->hasUrls() && event->mimeData()->urls()[0].isLocalFile())
    event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
  for (const QUrl& url : event->mimeData()->urls()) open_path(url.toLocalFile());
}

void MainWindow::open_path(const QString& path) {
  guarded([&] {
    if (!RecordingReader::is_recording(path_of(path)) && form_->take_file(path)) return;
    std::ignore = RecordingReader(path_of(path));
    gallery_->clearSelection();
    banner_->hide();
    scene_.notice = "A recording holds no video.\nThe other pages show it.";
    scene_.open_run(std::make_unique<RunFollower>(path_of(path)));
    tabs_->setCurrentIndex(static_cast<int>(Page::traffic));
    statusBar()->showMessage("Opened " + path, 5000);
  });
}

void MainWindow::wake() {
  if (viewport_ != nullptr) viewport_->wake();
}

void MainWindow::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    complain(QString::fromUtf8(error.what()));
  }
}

void MainWindow::complain(const QString& message) {
  banner_->setText(message);
  banner_->setVisible(!message.isEmpty());
}

void MainWindow::tick() {
  form_->poll();
  const int changes = scene_.run ? scene_.run->changes() : 0;
  if (std::exchange(seen_changes_, changes) != changes && pages_.shown != Page::video) wake();
  if (auto loaded = loader_.poll()) {
    scene_.clip = std::move(loaded->result[0]);
    scene_.other_clip = std::move(loaded->result[1]);
    if (!scene_.clip.frames.empty()) scene_.preview = {};
    if (!loaded->error.isEmpty()) complain(scene_.notice = loaded->error);
    wake();
  }
  if (const auto exported = exporter_.poll()) {
    exported->error.isEmpty() ? statusBar()->showMessage(exported->result, 5000)
                              : complain(exported->error);
    export_->setEnabled(!scene_.clip.frames.empty());
  }
  if (const std::optional<Job> job = engine_.poll()) finish(*job);
  if (!engine_.is_busy()) start_next();
  show_progress();
}

void MainWindow::generate() {
  const QString folder = library_.add(form_->settings());
  gallery_->show_jobs(library_);
  if (!engine_.is_busy()) gallery_->select(folder);
}

void MainWindow::start_next() {
  const Job* next = library_.first_in_state(JobState::waiting);
  if (next == nullptr) return;
  Job job = *next;
  job.state = JobState::running;
  QFile::remove(job.recording_file());  // of a try that was cut short
  engine_.start(job);
  guarded([&] { library_.update(job); });
  gallery_->show_jobs(library_);
  if (gallery_->selected() == QStringList{job.folder}) show_selection();
}

void MainWindow::finish(const Job& job) {
  guarded([&] { library_.update(job); });
  gallery_->show_jobs(library_);
  if (gallery_->selected().contains(job.folder)) show_selection();
  if (!job.error.isEmpty()) complain(job.error);
}

void MainWindow::cancel() { engine_.cancel(); }

void MainWindow::show_progress() {
  constexpr std::array kStages{"Reading the prompt", "Loading the model", "Step %1 of %2",
                               "Decoding frame %1 of %2"};
  const Job* running = library_.first_in_state(JobState::running);
  progress_->setVisible(running != nullptr && statusBar()->currentMessage().isEmpty());
  cancel_button_->setVisible(!progress_->isHidden());
  cancel_->setEnabled(running != nullptr);
  if (running == nullptr) {
    stage_->setText("Ready");
    return;
  }
  const Engine::Status status = engine_.status();
  const auto [stage, done, total] = status.progress;
  QString text = kStages.at(static_cast<std::size_t>(stage));
  if (text.contains('%')) text = text.arg(std::min(done + 1, total)).arg(total);
  if (status.seconds_left > 1.0)
    text += ", " + format_seconds(std::round(status.seconds_left.value_or(0))) + " left";
  progress_->setRange(0, status.download ? 1000 : total);
  if (const auto& download = status.download) {
    const auto here = static_cast<double>(download->done_bytes);
    const auto all = static_cast<double>(download->total_bytes);
    text = "Downloading the model, " + format_bytes(here) + " of " + format_bytes(all);
    progress_->setValue(qRound(1000 * here / all));
  } else {
    progress_->setValue(done);
  }
  stage_->setText(text);
  if (!status.notes.isEmpty() && banner_->isHidden())
    complain("To fit the memory: " + status.notes.join("; "));
  if (running->folder != shown_folder_ ||
      (scene_.preview.cacheKey() == status.picture.cacheKey() && scene_.notice.startsWith(text)))
    return;
  scene_.preview = status.picture;
  if (!status.picture.isNull()) scene_.is_preview_shared = status.is_shared;
  show_display();
  scene_.notice =
      text +
      (stage == Stage::denoise && done > 0 ? ". This is the latest guess at the first frame." : "");
  wake();
}

void MainWindow::show_display() {
  if (display_device_.isEmpty()) return;
  display_->setText(
      (scene_.is_preview_shared ? "Live frames stay on " : "Frames are uploaded to ") +
      display_device_);
}

const Job* MainWindow::selected_job() const { return library_.find(gallery_->selected().value(0)); }

void MainWindow::show_selection() {
  const Job* job = selected_job();
  for (QAction* action : job_actions_) action->setEnabled(job != nullptr);
  export_->setEnabled(job != nullptr && job->state == JobState::done && !exporter_.is_busy());
  resume_->setEnabled(job != nullptr && job->state > JobState::done);
  const QString folder = job != nullptr ? job->folder : "";
  if (std::exchange(shown_folder_, folder) != folder || job == nullptr) {
    scene_.open_run(nullptr);
    scene_.preview = {};
  }
  if (job != nullptr && job->state != JobState::waiting && !scene_.run)
    scene_.open_run(std::make_unique<RunFollower>(path_of(job->recording_file())));
  constexpr std::array kNotices{"Waiting for its turn", "Starting", "Opening",
                                "It failed. Resume goes on from its last saved step.",
                                "Cancelled. Resume goes on from where it stopped."};
  scene_.notice = job != nullptr ? kNotices.at(static_cast<std::size_t>(job->state))
                                 : "Describe a video on the left, and press Generate.";
  scene_.clip = scene_.other_clip = {};
  scene_.frame = 0;
  scene_.is_playing = true;
  complain(job != nullptr ? job->error : "");

  std::vector<Job> wanted;
  for (const QString& picked : gallery_->selected().mid(0, 2)) {
    if (library_.find(picked)->state != JobState::done) break;
    wanted.push_back(*library_.find(picked));
  }
  loader_.start([wanted] {
    std::array<Clip, 2> clips;
    std::ranges::transform(wanted, clips.begin(), load_clip);
    return clips;
  });
  wake();
}

void MainWindow::resume_selected() {
  Job job = *selected_job();
  job.state = JobState::waiting;
  job.error.clear();
  library_.update(job);
  scene_.open_run(nullptr);  // its recording starts again
  gallery_->show_jobs(library_);
  show_selection();
}

void MainWindow::export_selected() {
  auto* dialog = new QFileDialog(this, "Export the video", settings_.value("exported").toString());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setOption(QFileDialog::DontConfirmOverwrite);  // what is there is moved aside
  dialog->setNameFilters({"H.264 (*.mp4)", "HEVC (*.mp4)", "VP9 (*.webm)", "Animated GIF (*.gif)",
                          "One PNG a frame (*.png)", "Uncompressed (*.y4m)"});
  dialog->setDefaultSuffix("mp4");
  connect(dialog, &QFileDialog::filterSelected, dialog, [dialog](const QString& filter) {
    dialog->setDefaultSuffix(filter.section("*.", 1).chopped(1));
  });
  connect(dialog, &QFileDialog::fileSelected, this,
          [this, dialog, job = *selected_job()](const QString& file) {
            settings_.setValue("exported", QFileInfo(file).path());
            export_->setEnabled(false);
            std::vector<Job> jobs = library_.jobs();
            jobs.push_back({job.folder, form_->settings()});
            exporter_.start(
                [job, jobs, file,
                 codec = QString(dialog->selectedNameFilter().startsWith("HEVC") ? "hevc" : "")] {
                  const QString moved = export_clip(job, file, codec, jobs);
                  return "Wrote " + file +
                         (moved.isEmpty() ? "" : ", and moved the earlier one to " + moved);
                });
          });
  dialog->open();
}

void MainWindow::remove_selected() {
  const QStringList folders = gallery_->selected();
  gallery_->clearSelection();
  QStringList untrashed;
  for (const QString& folder : folders) {
    if (library_.find(folder)->state == JobState::running) {
      cancel();
    } else if (!library_.move_to_trash(folder)) {
      untrashed << folder;
    }
  }
  gallery_->show_jobs(library_);
  if (!untrashed.isEmpty()) ask_to_delete(untrashed);
}

void MainWindow::ask_to_delete(const QStringList& folders) {
  const QString what = folders.size() == 1 ? "the video" : QString("%1 videos").arg(folders.size());
  auto* question = new QMessageBox(QMessageBox::Warning, "Remove",
                                   "The trash cannot be used here. Delete " + what + " for good?",
                                   QMessageBox::Yes | QMessageBox::Cancel, this);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->setDefaultButton(QMessageBox::Cancel);
  question->button(QMessageBox::Yes)->setText("Delete");
  connect(question->button(QMessageBox::Yes), &QPushButton::clicked, this, [this, folders] {
    gallery_->clearSelection();
    for (const QString& folder : folders) {
      // The queue has gone on while the question was open.
      const Job* job = library_.find(folder);
      if (job != nullptr && job->state == JobState::running) {
        cancel();
      } else {
        guarded([&] { library_.delete_for_good(folder); });
      }
    }
    gallery_->show_jobs(library_);
  });
  question->open();
}

}  // namespace sparsp::ui
