#include "ui/library/library_place.hpp"

#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QFileDialog>
#include <QLineEdit>
#include <QMenu>
#include <QStandardPaths>

#include "ui/create/create_place.hpp"
#include "ui/create/job_form.hpp"
#include "ui/library/clip_details.hpp"
#include "ui/library/gallery.hpp"
#include "ui/widgets/controls.hpp"
#include "ui/widgets/removal.hpp"

namespace sparsp::ui {

LibraryPlace::LibraryPlace(Shell& shell, CreatePlace& create, QMenu& menu, QWidget* window)
    : shell_(shell),
      create_(create),
      window_(window),
      gallery_(new Gallery),
      details_(new ClipDetails),
      search_(new QLineEdit),
      comparison_(plain_label("comparison", QPalette::WindowText)) {
  add_actions(menu);
  make_side(menu);
  make_foot();
}

void LibraryPlace::add_actions(QMenu& menu) {
  const auto add = [&](const QString& text, const char* button, const char* name, const char* keys,
                       const std::function<void()>& work) {
    QAction* action = shell_.add_action(menu, text, name, {{keys}}, [this, work] {
      if (shell_.selection.job() != nullptr) work();
    });
    action->setIconText(button);
    return action;
  };
  of_settings_ = {add("&Vary it, with a new seed", "Vary", "vary", "Ctrl+N",
                      [this] { create_.use({asked(), new_seeds(1)}); }),
                  add("Make it again under e&xact", "Exact", "exact", "Ctrl+Shift+X",
                      [this] {
                        RunSettings settings = asked();
                        choose(settings, *find_option("speed"), "exact");
                        create_.add_to_queue({settings});
                      }),
                  add("&Use its settings", "Use settings", "reuse", "Ctrl+U",
                      [this] { create_.use({asked(), QString::number(asked().request.seed)}); }),
                  add("Copy as a command &line", "Copy command", "copy", "Ctrl+Shift+C", [this] {
                    QApplication::clipboard()->setText(command_line(clip().settings));
                    shell_.say("Copied the command line");
                  })};
  of_clip_ = {
      add("Ex&tend it", "Extend", "extend", "Ctrl+T", [this] { extend(); }),
      star_ = add("&Star", "★", "star", "Ctrl+B",
                  [this] {
                    for (const QString& folder : shell_.selection.folders())
                      shell_.queue.change(
                          folder, [this](Job& job) { job.is_starred = star_->isChecked(); });
                  }),
      export_ = add("&Export…", "Export…", "export", "Ctrl+E", [this] { export_clip_as(); }),
      add("Show its &folder", "Folder", "folder", "Ctrl+Shift+F",
          [this] { QDesktopServices::openUrl(QUrl::fromLocalFile(clip().folder)); }),
      add("&Remove", "Remove", "remove", "Del", [this] { remove_selected(shell_, window_); })};
  star_->setCheckable(true);
  // Its key is the queue's too, and a text field's.
  menu.removeAction(of_clip_.back());
  of_clip_.back()->setShortcutContext(Qt::WidgetShortcut);
}

void LibraryPlace::make_side(QMenu& menu) {
  shell_.add_action(menu, "F&ind", "find", {{"Ctrl+F"}}, [this] {
    shell_.go_to(Place::library);
    search_->setFocus();
    search_->selectAll();
  });
  search_->setObjectName("search");
  search_->setPlaceholderText("Search prompts, seeds and models");
  search_->setClearButtonEnabled(true);
  search_->setAcceptDrops(false);
  connect(search_, &QLineEdit::textChanged, this, &LibraryPlace::show_jobs);
  only_starred_ =
      small_button("starred", "★ Starred", "Show only the starred clips", [this] { show_jobs(); });
  only_starred_->setCheckable(true);
  gallery_->addActions(of_settings_ + of_clip_);
  connect(gallery_, &Gallery::itemSelectionChanged, this, [this] {
    shell_.selection.select(gallery_->selected());
    shell_.complain(shell_.selection.job() != nullptr ? clip().error : "");
  });
  side_ = new QWidget;
  side_->setFocusProxy(gallery_);
  QVBoxLayout* column = column_in(side_);
  column->addWidget(row_of({search_, only_starred_}));
  column->addWidget(gallery_, 1);
}

void LibraryPlace::make_foot() {
  comparison_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  auto* buttons = new QHBoxLayout;
  for (QAction* action :
       {of_settings_[0], of_clip_[0], of_settings_[1], of_settings_[2], of_settings_[3]})
    buttons->addWidget(button_for(action));
  buttons->addStretch(1);
  for (QAction* action : of_clip_.mid(1)) buttons->addWidget(button_for(action));
  foot_ = new QWidget;
  QVBoxLayout* column = column_in(foot_);
  column->addLayout(buttons);
  column->addWidget(comparison_);
  column->addWidget(details_);
}

void LibraryPlace::show_jobs() {
  const Selection& selection = shell_.selection;
  gallery_->show_jobs(shell_.queue.library(), search_->text(), only_starred_->isChecked());
  gallery_->select(selection.folders());
  const Job* job = selection.job();
  const bool is_done = job != nullptr && job->state == JobState::done;
  for (QAction* action : of_settings_)
    action->setEnabled(job != nullptr && (!is_done || !job->comment.isEmpty()));
  for (QAction* action : of_clip_) action->setEnabled(is_done);
  export_->setEnabled(is_done && !exporter_.is_busy());
  star_->setChecked(is_done && job->is_starred);
  details_->show_jobs(is_done ? job : nullptr, selection.job(1));
  const bool compares = !selection.comparison().isEmpty();
  comparison_->setText(
      compares ? selection.comparison()
               : "Ctrl-click a second clip, or reach it with Shift and an arrow, to compare.");
  comparison_->setForegroundRole(compares ? QPalette::WindowText : QPalette::PlaceholderText);
}

void LibraryPlace::poll() {
  const auto exported = exporter_.poll();
  if (!exported) return;
  exported->error.isEmpty() ? shell_.say(exported->result) : shell_.complain(exported->error);
  show_jobs();
}

void LibraryPlace::extend() {
  RunSettings settings = clip().comment.isEmpty() ? create_.draft().settings : asked();
  for (const auto input : kInputs) (settings.*input).clear();
  settings.extend = path_of(clip().video_file());
  Request& request = settings.request;
  request.width = request.height = std::nullopt;
  request.strength.reset();
  create_.use({settings, QString::number(request.seed)});
}

void LibraryPlace::export_clip_as() {
  const QDir folder(
      shell_.settings
          .value("exported", QStandardPaths::writableLocation(QStandardPaths::MoviesLocation))
          .toString());
  auto* dialog = new QFileDialog(window_, "Export the video",
                                 folder.exists() ? folder.path() : QDir::homePath());
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setOption(QFileDialog::DontConfirmOverwrite);  // what is there is moved aside
  dialog->setNameFilters({"H.264 (*.mp4)", "HEVC (*.mp4)", "VP9 (*.webm)", "Animated GIF (*.gif)",
                          "One PNG a frame (*.png)", "Uncompressed (*.y4m)"});
  dialog->setDefaultSuffix("mp4");
  dialog->selectFile((clip().video.isEmpty() ? QDir(clip().folder).dirName()
                                             : QFileInfo(clip().video).completeBaseName()) +
                     ".mp4");
  connect(dialog, &QFileDialog::filterSelected, dialog, [dialog](const QString& filter) {
    dialog->setDefaultSuffix(filter.section("*.", 1).chopped(1));
  });
  connect(dialog, &QFileDialog::fileSelected, this,
          [this, dialog, job = clip()](const QString& file) {
            shell_.settings.setValue("exported", QFileInfo(file).path());
            std::vector<Job> jobs = shell_.queue.library().jobs();
            jobs.push_back({job.folder, create_.draft().settings});
            exporter_.start(
                [job, jobs, file,
                 codec = QString(dialog->selectedNameFilter().startsWith("HEVC") ? "hevc" : "")] {
                  const QString moved = export_clip(job, file, codec, jobs);
                  return "Wrote " + file +
                         (moved.isEmpty() ? "" : ", and moved the earlier one to " + moved);
                });
            show_jobs();
          });
  dialog->open();
}

}  // namespace sparsp::ui
